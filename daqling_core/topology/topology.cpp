#include "daqling_core/topology/topology.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "daqling_core/config/json.hpp"
#include "daqling_core/topology/budget.hpp"
#include "daqling_core/topology/in_line.hpp"
#include "daqling_core/topology/module_keys.hpp"
#include "daqling_core/topology/names.hpp"

namespace daqling {
namespace {

constexpr std::size_t max_plugin_folders = 1000;

bool is_of_daqling(const Value& document) {
    const Value* wrapped = document.find("configuration");
    const Value& configuration = wrapped != nullptr && wrapped->is_object() ? *wrapped : document;
    return document.find("modules") == nullptr && configuration.find("components") != nullptr;
}

/// The file's name, unless a shell would make something else of it.
std::string as_shell_word(const Place& place) {
    const std::string name = place.origin ? place.origin->name : "";
    return !name.empty() && name.front() != '-' && has_only_letters_digits_and("_-./", name) ? name : "FILE";
}

/// Paths reach the nodes as JSON, which would make others of them.
void require_utf8(const Value& paths, const Place& place) {
    for (const auto& path : paths.is_list() ? paths.as_list() : Value::List{paths}) {
        if (path.is_text() && !parse_json(path.dump()).is(path.as_text())) {
            throw Invalid{place, "leads to {}, whose name is not UTF-8. Rename it", path.dump()};
        }
    }
}

class TopologyReader {
public:
    TopologyReader(const Registry& registry, const Hosts& hosts, Diagnostics& diagnostics)
        : registry_{registry}, hosts_{hosts}, diagnostics_{diagnostics}, budget_{Budget::for_settings(diagnostics)} {}

    std::vector<ModuleEntry> read(const Value& modules) {
        std::vector<const Value*> bodies;
        for (const auto& [name, body] : modules.as_object()) {
            if (enrol(name, body)) {
                bodies.push_back(&body);
            }
        }
        for (std::size_t index = 0; index < entries_.size(); ++index) {
            const auto faults = diagnostics_.count();
            if (bodies[index]->is_object() && !diagnostics_.full()) {
                read_module(entries_[index], *bodies[index]);
            }
            entries_[index].faulty = entries_[index].type == nullptr || diagnostics_.count() > faults;
        }
        join_in_line(entries_, diagnostics_);
        if (entries_.empty()) {
            diagnostics_.add(modules.place, "there is no module to run");
        }
        return std::move(entries_);
    }

private:
    /// Notes the module's name. Returns whether it is enabled.
    bool enrol(const std::string& name, const Value& body) {
        ModuleEntry entry{.name = name, .place = body.place};
        Value key{name};
        key.place = body.place;
        diagnostics_.attempt("a module's name", [&] { checked_name(key); });
        bool enabled = true;
        if (diagnostics_.attempt(entry.subject(), [&] { (void)body.as_object(); })) {
            with_key(entry, body, "enabled", [&](const Value& value) { enabled = value.as_bool(); });
        }
        names_.push_back(name);
        indices_[name] = enabled ? std::optional{entries_.size()} : std::nullopt;
        if (enabled) {
            entries_.push_back(std::move(entry));
        }
        return enabled;
    }

    template <typename Read>
    void with_key(const ModuleEntry& entry, const Value& body, std::string_view key, Read read) {
        if (const Value* value = body.find(key)) {
            diagnostics_.attempt(fmt::format(R"({}: "{}")", entry.subject(), key), [&] { read(*value); });
        }
    }

    /// Each item is tried on its own, so that one bad name does not hide the next.
    template <typename Read>
    void with_items(const ModuleEntry& entry, const Value& body, std::string_view key, Read read) {
        with_key(entry, body, key, [&](const Value& list) {
            for (const auto& item : list.as_list()) {
                if (!diagnostics_.full()) {
                    diagnostics_.attempt(fmt::format(R"({}: "{}")", entry.subject(), key), [&] { read(item); });
                }
            }
        });
    }

    void read_module(ModuleEntry& entry, const Value& body) {
        read_type(entry, body);
        check_module_keys(entry, body);
        entry.given = Value::object();
        entry.given.place = body.place;
        with_key(entry, body, "settings", [&](const Value& value) {
            entry.given.place = value.place;
            (void)value.as_object();
            entry.given = value;
        });
        const std::uint64_t settings_bytes = entry.type != nullptr ? read_settings(entry) : 0;
        std::unordered_set<std::size_t> producers;
        with_items(entry, body, "inputs", [&](const Value& item) { read_input(entry, item, producers); });
        with_items(entry, body, "depends_on", [&](const Value& item) {
            if (const auto module = look_up(item)) {
                entry.depends_on.push_back({*module, item.place});
            }
        });
        read_placement(entry, body);
        budget_.spend(entry.replica.count * std::max(settings_bytes, footprint(entry.given)), entry);
    }

    /// Returns what they take when spelled out. Faulty ones are not kept.
    std::uint64_t read_settings(ModuleEntry& entry) {
        const auto faults = diagnostics_.count();
        std::any settings = entry.type->read_settings(entry.given, entry.name, diagnostics_);
        if (diagnostics_.count() > faults) {
            return 0;
        }
        entry.settings = std::move(settings);
        const Value written = entry.type->write_settings(entry.settings);
        for (const auto& setting : entry.type->settings) {
            if (const Value* given = entry.given.find(setting.name());
                given != nullptr && setting.type().find("path") != std::string::npos) {
                diagnostics_.attempt(fmt::format(R"({}: setting "{}")", entry.subject(), setting.name()),
                                     [&] { require_utf8(written.at(setting.name()), given->place); });
            }
        }
        return footprint(written);
    }

    void read_type(ModuleEntry& entry, const Value& body) {
        if (body.find("type") == nullptr) {
            diagnostics_.add(body.place, R"({} needs a "type". `daq modules` lists them)", entry.subject());
        }
        with_key(entry, body, "type", [&](const Value& value) {
            const std::string& name = value.as_text();
            try {
                entry.type = &registry_.at(name);
            } catch (const Error& error) {
                diagnostics_.add(value.place, "{}: {}", entry.subject(), error.what());
            }
        });
    }

    void check_module_keys(const ModuleEntry& entry, const Value& body) {
        auto known = module_keys();
        if (entry.type != nullptr) {
            for (const auto& setting : entry.type->settings) {
                const Value* misplaced = body.find(setting.name());
                if (misplaced != nullptr && std::ranges::find(known, setting.name()) == known.end()) {
                    diagnostics_.add(misplaced->place, R"({}: "{}" belongs inside "settings")", entry.subject(),
                                     setting.name());
                    known.push_back(setting.name());
                }
            }
        }
        diagnostics_.check_keys(body, known, entry.subject());
    }

    void read_input(ModuleEntry& entry, const Value& item, std::unordered_set<std::size_t>& producers) {
        InputEntry input;
        input.place = item.place;
        if (item.is_object()) {
            require_known_keys(item, {"from", "sources", "sampling"});
            if (const Value* sources = item.find("sources")) {
                input.sources = SourceList::read(*sources).ids;
                budget_.spend(input.sources.size() * sizeof(Value), entry);
                if (input.sources.empty()) {
                    throw Invalid{sources->place, "picks no source"};
                }
            }
            if (const Value* sampling = item.find("sampling")) {
                input.sampling = sampling->as_bool();
            }
        }
        const Value& from = item.is_object() ? item.at("from") : item;
        if (const auto module = look_up(from)) {
            if (!producers.insert(*module).second) {
                throw Invalid{item.place, "names {} twice", from.brief()};
            }
            input.module = *module;
            entry.inputs.push_back(std::move(input));
        }
    }

    void read_placement(ModuleEntry& entry, const Value& body) {
        with_key(entry, body, "description", [](const Value& value) { (void)value.as_text(); });
        with_key(entry, body, "process", [&](const Value& value) { entry.process = checked_name(value, "_-"); });
        with_key(entry, body, "inline", [&](const Value& value) { entry.in_line = value.as_bool(); });
        with_key(entry, body, "ring", [&](const Value& value) {
            entry.ring = Size::read(value);
            if (entry.ring->bytes > max_ring_bytes) {
                throw Invalid{value.place, "must be at most {}", Size{max_ring_bytes}.text()};
            }
        });
        with_key(entry, body, "cpus", [&](const Value& value) {
            if (value.is("auto")) {
                entry.auto_cpus = true;
                return;
            }
            if (!value.is_number() && !value.is_list()) {
                throw Invalid{value.place, R"(must be "auto" or a list of cores such as [2, 3], not {})",
                              value.brief()};
            }
            for (const auto& cpu : value.is_number() ? Value::List{value} : value.as_list()) {
                entry.cpus.push_back(cpu.as_integer(0U, 1023U));
            }
        });
        with_key(entry, body, "replicas", [&](const Value& value) {
            entry.replica.count = value.as_integer(1U, max_replicas);
            if (entry.replica.count > 1 && entry.type != nullptr && entry.type->accepts.empty()) {
                throw Invalid{
                    value.place,
                    R"(is for modules that share their inputs, and a source has none. Write several, each with its own "sources")"};
            }
        });
        with_key(entry, body, "host", [&](const Value& value) { read_hosts(entry, value); });
        with_key(entry, body, "on_failure", [&](const Value& value) {
            const auto* found = std::ranges::find(on_failure_names, value.as_text());
            if (found == on_failure_names.end()) {
                throw Invalid{value.place, "cannot be {}.{}", value.brief(),
                              suggest(value.as_text(), {on_failure_names.begin(), on_failure_names.end()})};
            }
            entry.on_failure = static_cast<OnFailure>(found - on_failure_names.begin());
        });
        with_key(entry, body, "max_restarts",
                 [&](const Value& value) { entry.max_restarts = value.as_integer<std::uint32_t>(1); });
    }

    void read_hosts(ModuleEntry& entry, const Value& value) const {
        const auto names = value.is_list() ? value.as_list() : Value::List{value};
        if (names.empty()) {
            throw Invalid{value.place, "names no host"};
        }
        if (names.size() > entry.replica.count) {
            throw Invalid{value.place, R"(lists {0} hosts, which needs at least {0} "replicas")", names.size()};
        }
        for (const auto& name : names) {
            entry.hosts.push_back(hosts_.find(name));
        }
    }

    /// Empty for a module that is not enabled.
    [[nodiscard]] std::optional<std::size_t> look_up(const Value& name) const {
        const auto found = indices_.find(name.as_text());
        if (found == indices_.end()) {
            throw Invalid{name.place, "names {}, but there is no such module.{}", name.brief(),
                          suggest(name.as_text(), names_)};
        }
        return found->second;
    }

    const Registry& registry_;
    const Hosts& hosts_;
    Diagnostics& diagnostics_;
    Budget budget_;
    std::vector<ModuleEntry> entries_;
    std::vector<std::string> names_;
    std::unordered_map<std::string, std::optional<std::size_t>> indices_;
};

AlarmSettings::Modules names_for_alarms(const Value& written, const std::vector<ModuleEntry>& enabled) {
    AlarmSettings::Modules modules;
    for (const auto& [name, body] : written.as_object()) {
        modules[name] = false;
    }
    for (const auto& entry : enabled) {
        modules[entry.name] = true;
        for (std::uint32_t index = 0; entry.replica.count > 1 && index < entry.replica.count; ++index) {
            modules[fmt::format("{}-{}", entry.name, index)] = true;
        }
    }
    return modules;
}

Value write_module(const ModuleEntry& entry, const Topology& topology) {
    const auto& all = topology.modules;
    Value inputs = Value::list();
    for (const auto& input : entry.inputs) {
        Value item = Value::object({{"from", all[input.module].name}, {"sampling", input.sampling}});
        if (!input.sources.empty()) {
            item.add("sources", Value::list_of(input.sources));
        }
        inputs.push(input.sampling || !input.sources.empty() ? item : item.at("from"));
    }
    Value depends_on = Value::list();
    for (const auto& other : entry.depends_on) {
        depends_on.push(all[other.module].name);
    }
    Value module = Value::object({{"type", entry.type->name},
                                  {"inputs", std::move(inputs)},
                                  {"settings", entry.type->write_settings(entry.settings)},
                                  {"depends_on", std::move(depends_on)},
                                  {"cpus", entry.auto_cpus ? Value{"auto"} : Value::list_of(entry.cpus)}});
    if (entry.replica.count == 1 || !entry.process.empty()) {
        module.add("process", entry.process_name());
    }
    if (entry.replica.count > 1) {
        module.add("replicas", entry.replica.count);
    }
    if (!entry.hosts.empty()) {
        Value names = Value::list();
        for (const auto host : entry.hosts) {
            names.push(topology.hosts.entries[host].name);
        }
        module.add("host", entry.hosts.size() == 1 ? names.as_list().front() : names);
    }
    if (entry.on_failure) {
        module.add("on_failure", name_of(*entry.on_failure));
    }
    if (entry.max_restarts) {
        module.add("max_restarts", *entry.max_restarts);
    }
    if (entry.in_line) {
        module.add("inline", true);
    }
    if (entry.ring) {
        module.add("ring", entry.ring->write());
    }
    return module;
}

}  // namespace

std::vector<std::filesystem::path> add_plugin_folders(const Value& document, Registry& registry,
                                                      Diagnostics& diagnostics) {
    std::vector<std::filesystem::path> folders;
    const Value* plugins = document.is_object() ? document.find("plugins") : nullptr;
    if (plugins == nullptr) {
        return folders;
    }
    if (plugins->is_list() && plugins->as_list().size() > max_plugin_folders) {
        diagnostics.add(plugins->place, R"("plugins" lists more than {} folders)", max_plugin_folders);
        return folders;
    }
    for (const auto& item : plugins->is_list() ? plugins->as_list() : Value::List{*plugins}) {
        diagnostics.attempt(R"("plugins")", [&] {
            const auto folder = item.as_path();
            if (std::error_code ignored; !is_directory(folder, ignored)) {
                throw Invalid{item.place, "names {}, which is no folder. Are its modules built?", folder.string()};
            }
            folders.push_back(folder);
        });
    }
    for (const auto& folder : folders | std::views::reverse) {
        registry.add_folder(folder);
    }
    return folders;
}

Topology read_topology(const Value& document, const Registry& registry, Diagnostics& diagnostics) {
    Topology topology;
    if (!diagnostics.attempt("a topology", [&] { (void)document.as_object(); })) {
        return topology;
    }
    if (is_of_daqling(document)) {
        diagnostics.add(document.place,
                        "this looks like a configuration of DAQling. `daq import {} --to topology.json` converts it",
                        as_shell_word(document.place));
        return topology;
    }
    diagnostics.check_keys(
        document,
        {"name", "description", "plugins", "modules", "alarms", "hosts", "network", "$schema", "$defs", "definitions"},
        "a topology");
    topology.name = document.place.origin ? std::filesystem::path{document.place.origin->name}.stem().string() : "";
    if (const Value* name = document.find("name")) {
        diagnostics.attempt(R"("name")", [&] { topology.name = name->as_text(); });
    }
    if (const Value* description = document.find("description")) {
        diagnostics.attempt(R"("description")", [&] { topology.description = description->as_text(); });
    }
    topology.hosts = Hosts::read(document, diagnostics);
    const Value* modules = document.find("modules");
    if (modules == nullptr) {
        diagnostics.add(document.place, R"(a topology needs "modules")");
        return topology;
    }
    diagnostics.attempt(R"("modules")", [&] {
        if (modules->as_object().size() > max_modules) {
            throw Invalid{modules->place, "has more than {} entries", max_modules};
        }
        topology.modules = TopologyReader{registry, topology.hosts, diagnostics}.read(*modules);
    });
    if (const Value* alarms = document.find("alarms"); alarms != nullptr && modules->is_object()) {
        topology.alarms = AlarmSettings::read(*alarms, names_for_alarms(*modules, topology.modules), diagnostics);
    }
    return topology;
}

Value Topology::write() const {
    Value all = Value::object();
    for (const auto& entry : modules) {
        all.add(entry.name, write_module(entry, *this));
    }
    Value written = Value::object({{"name", name}, {"description", description}, {"modules", std::move(all)}});
    hosts.write_to(written);
    if (!plugins.empty()) {
        written.add("plugins", SettingType<std::vector<std::filesystem::path>>::write(plugins));
    }
    if (!alarms.rules.empty() || !alarms.actions.empty()) {
        written.add("alarms", alarms.write());
    }
    return written;
}

}  // namespace daqling
