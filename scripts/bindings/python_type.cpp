// Makes a type of module from what daqling/module/loader.py finds in a file. Its settings are held as a `Value`.

#include <map>

#include "daqling_core/config/json.hpp"
#include "daqling_core/module/fragment_source.hpp"
#include "scripts/bindings/python_modules.hpp"

namespace daqling {
namespace {

using Normalize = Value (*)(const Value&);

template <typename T>
Value normalize(const Value& value) {
    return SettingType<T>::write(SettingType<T>::read(value));
}

template <typename... Types>
std::map<std::string, Normalize> by_their_names() {
    return {{SettingType<Types>::name(), normalize<Types>}...};
}

/// Paths in what it returns start at the file's folder.
template <typename... Arguments>
Value ask_loader(const std::filesystem::path& file, const char* function, const Arguments&... arguments) {
    std::string text = call_author([&] {
        return nb::cast<std::string>(nb::module_::import_("daqling.module.loader").attr(function)(arguments...));
    });
    Diagnostics ignored;
    return parse_json(std::move(text), std::make_shared<const Origin>(Origin{file.string(), file.parent_path()}),
                      ignored);
}

void declare_setting(const Value& declared, Declarations& declarations) {
    static const auto normalizers = by_their_names<bool, std::int64_t, double, std::string, std::filesystem::path, Size,
                                                   Duration, DataSpan, SourceList, PacketFormat>();
    const std::string& name = declared.at("name").as_text();
    const bool is_list = declared.at("is_list").as_bool();
    const auto assign = [name, is_list, is_optional = declared.at("is_optional").as_bool(),
                         one = normalizers.at(declared.at("type").as_text())](std::any& settings, const Value& value) {
        Value result;
        if (!value.is_null() || !is_optional) {
            result = is_list ? Value::list() : one(value);
            for (const auto& item : is_list ? value.as_list() : Value::List{}) {
                result.push(one(item));
            }
        }
        std::any_cast<Value&>(settings).set(name, std::move(result));
    };
    Setting& setting = declarations.settings.emplace_back(
        name, (is_list ? "list of " : "") + declared.at("type").as_text(), declared.at("help").as_text(), assign,
        [name](const std::any& settings) { return std::any_cast<const Value&>(settings).at(name); });
    if (const Value* least = declared.find("at_least")) {
        setting.at_least(least->as_number());
    }
    if (const Value* most = declared.find("at_most")) {
        setting.at_most(most->as_number());
    }
    if (const Value* choices = declared.find("one_of")) {
        setting.one_of(SettingType<std::vector<std::string>>::read(*choices));
    }
    if (declared.at("existing_file").as_bool()) {
        setting.existing_file();
    }
    if (const Value* fallback = declared.find("default")) {
        assign(declarations.defaults, *fallback);
    } else {
        std::any_cast<Value&>(declarations.defaults).set(name, {});
        setting.required();
    }
}

void declare_settings(const Value& list, Declarations& declarations) {
    declarations.defaults = Value::object();
    for (const auto& declared : list.as_list()) {
        try {
            declare_setting(declared, declarations);
        } catch (const Invalid& invalid) {
            throw Error{"in the declaration of {}, a value {}", declared.at("name").brief(), invalid.what()};
        }
    }
}

void describe_output(const Value& wanted, bool is_source, Planner& planner) {
    const Value* format = wanted.find("format");
    const Value* max_size = wanted.find("max_size");
    FragmentStream fragments;
    if (const Value* sources = wanted.find("sources")) {
        fragments.sources = SourceList::read(*sources).ids;
    }
    if (format != nullptr) {
        fragments.format = read_format(*format);
    }
    if (max_size != nullptr) {
        fragments.max_size = normalize<Size>(*max_size).as_integer<std::uint32_t>(0, max_payload_bytes);
    }
    if (is_source) {
        fragments.plan(planner);
    } else if (format != nullptr || max_size != nullptr) {
        Stream stream = planner.merged();
        const std::uint32_t size = fragments.format.fixed_size.value_or(fragments.max_size);
        const auto growth = (record_stride(size) - 1) / record_stride(stream.max_payload) + 1;
        stream.volume.bytes_per_tick *= static_cast<double>(growth);
        std::ranges::for_each(stream.volume.peak_bytes, [&](std::uint64_t& bytes) { bytes *= growth; });
        stream.max_payload = std::max<std::uint32_t>(size, sizeof(Absence));
        for (auto& group : stream.groups) {
            // The records keep their headers, and so their clock and span.
            fragments.format.clock_hz = group.format.clock_hz;
            fragments.format.span = group.format.span;
            group.format = fragments.format;
        }
        planner.set_output(std::move(stream));
    }
}

void plan_python(const std::filesystem::path& file, const PythonClass& type, const Value& settings, Planner& planner) {
    Value inputs = Value::object();
    for (const auto& input : planner.inputs()) {
        inputs.add(input.from, input.stream.write());
    }
    Value plan;
    try {
        plan = ask_loader(file, "plan", type.key, settings.dump(), inputs.dump());
    } catch (const Error& error) {
        planner.refuse("", "cannot be planned: {}", error.what());
    }
    if (const Value* refusal = plan.find("refusal")) {
        planner.refuse(refusal->at("setting").as_text(), "{}", refusal->at("message").as_text());
    }
    try {
        describe_output(plan.at("output"), type.base == "Source", planner);
    } catch (const Invalid& invalid) {
        planner.refuse("", "cannot describe its output: a value {}", invalid.what());
    }
    if (plan.at("is_finite").as_bool()) {
        planner.set_finite();
    }
    if (plan.at("matches_by_time").as_bool()) {
        planner.match_by_time();
    }
    planner.reserve_plot_points(plan.at("plot_points").as_integer<std::uint32_t>());
}

ModuleType make_python_type(const std::filesystem::path& file, const std::string& name) {
    const Value found = ask_loader(file, "load", file);
    const PythonClass python{found.at("key").as_text(), found.at("base").as_text(), found.at("has_resource").as_bool()};
    ModuleType type{.name = name, .summary = found.at("summary").as_text()};
    type.has_output = python.base != "Sink";
    type.host_program = SettingType<std::vector<std::string>>::read(found.at("program"));
    for (const auto content : {Content::fragments, Content::hits, Content::decisions, Content::events}) {
        if (std::ranges::any_of(found.at("accepts").as_list(),
                                [&](const Value& each) { return each.is(name_of(content)); })) {
            type.accepts.push_back(content);
        }
    }
    declare_settings(found.at("settings"), type);
    for (const auto& declared : found.at("commands").as_list()) {
        Command& command = type.commands.emplace_back();
        command.name = declared.at("name").as_text();
        command.help = declared.at("help").as_text();
        declare_settings(declared.at("arguments"), command);
        command.run = [method = command.name](Module& module, const std::any& arguments) {
            return run_python_command(module, method, std::any_cast<const Value&>(arguments));
        };
    }
    type.plan = [file, python](const std::any& settings, Planner& planner) {
        plan_python(file, python, std::any_cast<const Value&>(settings), planner);
    };
    if (python.has_resource) {
        type.acquire = [python](const std::any& settings) {
            return std::any{std::make_shared<PythonResource>(python.key, std::any_cast<const Value&>(settings))};
        };
    }
    type.create = [python](const std::any& settings, Context& context) {
        return create_python_module(python, std::any_cast<const Value&>(settings), context);
    };
    return type;
}

}  // namespace

ModuleType load_python_type(const std::filesystem::path& file, const std::string& name) {
    try {
        return make_python_type(file, name);
    } catch (const Error& error) {
        throw Error{"cannot load the plug-in {}: {}", file.string(), error.what()};
    }
}

}  // namespace daqling
