#include "daqling_core/topology/alarm_settings.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "daqling_core/config/units.hpp"
#include "daqling_core/platform/child_process.hpp"

namespace daqling {
namespace {

constexpr std::size_t max_rules_or_actions = 10'000;

/// Each built-in alarm, with the alarms by which modules say the same.
const std::map<std::string, std::vector<std::string>>& built_in_alarms() {
    using namespace alarm_name;
    static const std::map<std::string, std::vector<std::string>> all{
        {dead_process, {}},
        {absent_host, {}},
        {"link down", {}},
        {failed_module, {}},
        {failed_run, {}},
        {stuck_module, {}},
        {silent_source, {"silent source *", "silent input *", "no data"}},
        {loss, {"overrun of *", "slipped source *"}},
        {ring_nearly_full, {}},
        {disk_nearly_full, {"directory * is full"}},
        {unknown_counter, {"unknown counter *"}}};
    return all;
}

bool fits(const std::string& pattern, const std::string& name) {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

struct Url {
    std::string scheme;  ///< With its "://".
    std::string user;
    std::string host;
    std::string rest;
};

Url split_url(const std::string& text) {
    const std::size_t colon = text.find("://");
    const std::size_t begin = colon == std::string::npos ? 0 : colon + 3;
    const std::size_t end = std::min(text.find_first_of("/?#", begin), text.size());
    const std::string authority = text.substr(begin, end - begin);
    const std::size_t host = authority.rfind('@') + 1;
    return {text.substr(0, begin), authority.substr(0, host), authority.substr(host), text.substr(end)};
}

/// One value stands for a list of it.
Value::List items_of(const Value& value) {
    if (value.is_list() && value.as_list().empty()) {
        throw Invalid{value.place, "must not be empty"};
    }
    return value.is_list() ? value.as_list() : Value::List{value};
}

double read_bound(const Value& value, bool of_rate) {
    if (value.is_number()) {
        return value.as_number();
    }
    const double bound = of_rate ? Rate::read(value).per_second : static_cast<double>(Size::read(value).bytes);
    if (!std::isfinite(bound)) {
        throw Invalid{value.place, "must be a number, not {}", value.brief()};
    }
    return bound;
}

Duration read_period(const Value& value, Duration least, Duration most) {
    const Duration period = read_duration(value);
    if (period < least || period > most) {
        throw Invalid{value.place, "must be from {} to {} s, not {}", to_seconds(least), to_seconds(most),
                      value.brief()};
    }
    return period;
}

/// Reads the keys of one rule or action, and notes every fault.
class AlarmEntryReader {
public:
    AlarmEntryReader(std::string_view noun, const Value::Member& entry, const AlarmSettings::Modules& modules,
                     Diagnostics& diagnostics)
        : subject_{fmt::format("{} {}", noun, Value{entry.key}.brief())},
          name_{entry.key},
          body_{entry.value},
          modules_{modules},
          diagnostics_{diagnostics} {}

    std::optional<AlarmRule> rule() {
        if (!begin({"value", "rate", "above", "below", "for", "over", "text", "enabled"})) {
            return std::nullopt;
        }
        if (built_in_alarms().contains(name_)) {
            diagnostics_.add(body_.place, "{} has the name of a built-in alarm. Choose another", subject_);
        }
        AlarmRule rule{.name = name_, .place = body_.place, .of_rate = body_.find("rate") != nullptr};
        require_either("value", "rate");
        bool is_enabled = true;
        with(rule.of_rate ? "rate" : "value", [&](const Value& value) {
            const std::string& text = value.as_text();
            const std::size_t dot = text.find('.');
            if (dot == std::string::npos || dot + 1 == text.size()) {
                throw Invalid{value.place, R"(must be MODULE.COUNTER, such as "builder.events", not {})",
                              value.brief()};
            }
            rule.place = value.place;
            rule.module = text.substr(0, dot);
            rule.counter = text.substr(dot + 1);
            is_enabled = look_up(rule.module, value.place);
        });
        read_bounds(rule);
        with("for", [&](const Value& value) { rule.lasting = read_duration(value); });
        with("over", [&](const Value& value) {
            if (!rule.of_rate) {
                throw Invalid{value.place, R"(is only for a "rate")"};
            }
            rule.over = read_period(value, std::chrono::milliseconds{200}, std::chrono::hours{1});
        });
        with("text", [&](const Value& value) { rule.text = value.as_text(); });
        return is_enabled ? std::optional{rule} : std::nullopt;
    }

    /// `known` are the names of all alarms, and of those that are not enabled.
    std::optional<AlarmAction> action(const std::set<std::string>& known) {
        if (!begin({"command", "directory", "webhook", "alarms", "modules", "on", "timeout", "enabled"})) {
            return std::nullopt;
        }
        AlarmAction action{.name = name_};
        require_either("command", "webhook");
        with("command", [&](const Value& value) { read_command(value, action); });
        with("webhook", [&](const Value& value) { action.webhook = checked_url(value); });
        with_each("alarms", [&](const Value& item) {
            const std::string& name = action.alarms.emplace_back(item.as_text());
            if (name.find('*') == std::string::npos && !known.contains(name)) {
                throw Invalid{item.place,
                              R"(names {}, which is neither built in nor a rule.{} For a module's own, add a "*")",
                              item.brief(), suggest(name, {known.begin(), known.end()})};
            }
        });
        with_each("modules",
                  [&](const Value& item) { (void)look_up(action.modules.emplace_back(item.as_text()), item.place); });
        action.on_raised = body_.find("on") == nullptr;
        with_each("on", [&](const Value& item) {
            if (!item.is("raised") && !item.is("cleared")) {
                throw Invalid{item.place, "cannot be {}.{}", item.brief(),
                              suggest(item.as_text(), {"raised", "cleared"})};
            }
            (item.is("raised") ? action.on_raised : action.on_cleared) = true;
        });
        with("timeout", [&](const Value& value) {
            action.timeout = read_period(value, std::chrono::milliseconds{100}, std::chrono::minutes{5});
        });
        return action;
    }

private:
    /// Returns whether it is an object, and enabled.
    bool begin(const std::vector<std::string>& keys) {
        if (!diagnostics_.attempt(subject_, [&] {
                if (!body_.is_object()) {
                    throw Invalid{body_.place, "must be an object"};  // It may be a URL, which is not to be shown.
                }
            })) {
            return false;
        }
        const auto is_plain = [](char c) {
            return (c > 0 && std::isalnum(c) != 0) || c == '_' || c == ' ' || c == '-';
        };
        if (name_.empty() || name_.size() > 64 || !std::ranges::all_of(name_, is_plain)) {
            diagnostics_.add(body_.place, "{} needs a name of up to 64 letters, digits, spaces, _ and -", subject_);
        }
        diagnostics_.check_keys(body_, keys, subject_);
        bool is_enabled = true;
        with("enabled", [&](const Value& value) { is_enabled = value.as_bool(); });
        return is_enabled;
    }

    template <typename Read>
    void with(std::string_view key, Read read) {
        if (const Value* value = body_.find(key); value != nullptr && !diagnostics_.full()) {
            diagnostics_.attempt(fmt::format(R"({}: "{}")", subject_, key), [&] { read(*value); });
        }
    }

    template <typename Read>
    void with_each(std::string_view key, Read read) {
        with(key, [&](const Value& list) {
            for (const auto& item : items_of(list)) {
                with(key, [&](const Value&) { read(item); });
            }
        });
    }

    void require_either(std::string_view one, std::string_view other) {
        if ((body_.find(one) == nullptr) == (body_.find(other) == nullptr)) {
            diagnostics_.add(body_.place, R"({} needs either "{}" or "{}")", subject_, one, other);
        }
    }

    /// Returns whether the module is enabled.
    [[nodiscard]] bool look_up(const std::string& module, const Place& place) const {
        if (const auto found = modules_.find(module); found != modules_.end()) {
            return found->second;
        }
        if (const auto farm = modules_.find(module.substr(0, module.find('-')));
            farm != modules_.end() && !farm->second) {
            return false;
        }
        std::vector<std::string> names;
        std::ranges::transform(modules_, std::back_inserter(names), [](const auto& each) { return each.first; });
        throw Invalid{place, "names {}, but there is no such module.{}", Value{module}.brief(), suggest(module, names)};
    }

    void read_bounds(AlarmRule& rule) {
        with("above", [&](const Value& value) { rule.above = read_bound(value, rule.of_rate); });
        with("below", [&](const Value& value) { rule.below = read_bound(value, rule.of_rate); });
        if (body_.find("above") == nullptr && body_.find("below") == nullptr) {
            diagnostics_.add(body_.place, R"({} needs "above", "below" or both)", subject_);
        } else if (rule.above && rule.below && *rule.above < *rule.below) {
            diagnostics_.add(body_.place, R"({} would always hold: its "above" is less than its "below")", subject_);
        }
    }

    void read_command(const Value& value, AlarmAction& action) {
        if (!value.is_list() || value.as_list().empty()) {
            throw Invalid{value.place, R"(must be a list of a program and its arguments, such as ["./horn", "-v"])"};
        }
        for (const auto& word : value.as_list()) {
            if (action.command.emplace_back(word.as_text()).find('\0') != std::string::npos) {
                throw Invalid{word.place, "cannot hold a zero byte"};
            }
        }
        const Value& first = value.as_list().front();
        Value here{"."};
        here.place = first.place;
        action.directory = here.as_path();
        with("directory", [&](const Value& folder) {
            std::error_code ignored;
            if (action.directory = folder.as_path(); !is_directory(action.directory, ignored)) {
                throw Invalid{folder.place, "is {}, which is not a folder", action.directory.string()};
            }
        });
        std::string& program = action.command.front();
        if (program.find('/') != std::string::npos) {
            program = first.as_path();
        }
        if (!find_program(program)) {
            throw Invalid{first.place, "names {}, which is {}", Value{program}.dump(),
                          program.starts_with('/') ? "not a file that can be executed" : "not on the PATH"};
        }
    }

    static const std::string& checked_url(const Value& value) {
        const std::string& text = value.as_text();
        const Url url = split_url(text);
        if ((url.scheme != "http://" && url.scheme != "https://") || url.host.empty() ||
            std::ranges::any_of(text, [](unsigned char c) { return c <= ' '; })) {
            throw Invalid{value.place, "must be a URL that begins with http:// or https://, and has no spaces"};
        }
        if (!find_program("curl")) {
            throw Invalid{value.place, "needs the program curl. As root, run: apt-get install curl"};
        }
        return text;
    }

    std::string subject_;
    const std::string& name_;
    const Value& body_;
    const AlarmSettings::Modules& modules_;
    Diagnostics& diagnostics_;
};

Value write_rule(const AlarmRule& rule) {
    Value written = Value::object({{rule.of_rate ? "rate" : "value", rule.module + "." + rule.counter}});
    for (const auto& [key, bound] : {std::pair{"above", rule.above}, std::pair{"below", rule.below}}) {
        if (bound) {
            written.add(key, *bound);
        }
    }
    written.add("for", to_seconds(rule.lasting));
    if (rule.of_rate) {
        written.add("over", to_seconds(rule.over));
    }
    written.add("text", rule.text);
    return written;
}

}  // namespace

bool AlarmAction::is_for(const std::string& module, const std::string& alarm) const {
    const auto names_module = [&](const std::string& each) { return module == each || module.starts_with(each + '-'); };
    const auto names_alarm = [&](const std::string& each) {
        const auto kind = built_in_alarms().find(each);
        return fits(each, alarm) ||
               (kind != built_in_alarms().end() &&
                std::ranges::any_of(kind->second, [&](const auto& pattern) { return fits(pattern, alarm); }));
    };
    return (modules.empty() || std::ranges::any_of(modules, names_module)) &&
           (alarms.empty() || std::ranges::any_of(alarms, names_alarm));
}

std::string AlarmAction::without_secrets(std::string text) const {
    const Url url = split_url(webhook);
    for (const std::string& secret : {url.user, url.rest}) {
        for (std::size_t at = 0; secret.size() > 1 && (at = text.find(secret, at)) != std::string::npos; at += 3) {
            text.replace(at, secret.size(), "...");
        }
    }
    return text;
}

AlarmSettings AlarmSettings::read(const Value& value, const Modules& modules, Diagnostics& diagnostics) {
    AlarmSettings settings;
    if (!value.is_object()) {
        diagnostics.add(value.place, R"("alarms" must be an object with "rules" and "actions")");
        return settings;
    }
    diagnostics.check_keys(value, {"rules", "actions"}, R"("alarms")");
    const auto entries = [&](std::string_view key) {
        const Value* found = value.find(key);
        if (found != nullptr && !found->is_object()) {
            diagnostics.add(found->place, R"("alarms": "{}" must be an object, with a name for each)", key);
        }
        const bool is_object = found != nullptr && found->is_object();
        if (is_object && found->as_object().size() > max_rules_or_actions) {
            diagnostics.add(found->place, R"("alarms": "{}" has more than {} entries)", key, max_rules_or_actions);
            return Value::Members{};
        }
        return is_object ? found->as_object() : Value::Members{};
    };
    std::set<std::string> known;
    std::set<std::string> enabled_rules;
    std::ranges::transform(built_in_alarms(), std::inserter(known, known.end()),
                           [](const auto& each) { return each.first; });
    for (const auto& entry : entries("rules")) {
        known.insert(entry.key);
        if (auto rule = AlarmEntryReader{"rule", entry, modules, diagnostics}.rule()) {
            enabled_rules.insert(entry.key);
            settings.rules.push_back(std::move(*rule));
        }
    }
    // What an action names may have been left out. If that is all that it names, it is left out too.
    const auto narrow = [](std::vector<std::string>& names, auto is_left_out) {
        return std::erase_if(names, is_left_out) == 0 || !names.empty();
    };
    const auto is_absent_rule = [&](const std::string& name) {
        return name.find('*') == std::string::npos && !built_in_alarms().contains(name) &&
               !enabled_rules.contains(name);
    };
    const auto is_absent_module = [&](const std::string& name) { return !modules.contains(name) || !modules.at(name); };
    for (const auto& entry : entries("actions")) {
        auto action = AlarmEntryReader{"action", entry, modules, diagnostics}.action(known);
        if (action && narrow(action->alarms, is_absent_rule) && narrow(action->modules, is_absent_module)) {
            settings.actions.push_back(std::move(*action));
        }
    }
    return settings;
}

Value AlarmSettings::write() const {
    Value all_rules = Value::object();
    for (const auto& rule : rules) {
        all_rules.add(rule.name, write_rule(rule));
    }
    Value all_actions = Value::object();
    for (const auto& action : actions) {
        const Url url = split_url(action.webhook);
        Value written = action.command.empty()
                            ? Value::object({{"webhook", url.scheme + url.host + "/..."}, {"enabled", false}})
                            : Value::object({{"command", Value::list_of(action.command)},
                                             {"directory", action.directory.string()}});
        for (const auto& [key, names] : {std::pair{"alarms", &action.alarms}, std::pair{"modules", &action.modules}}) {
            if (!names->empty()) {
                written.add(key, Value::list_of(*names));
            }
        }
        Value on = Value::list();
        for (const auto& [word, is_on] : {std::pair{"raised", action.on_raised}, {"cleared", action.on_cleared}}) {
            if (is_on) {
                on.push(word);
            }
        }
        written.add("on", std::move(on));
        written.add("timeout", to_seconds(action.timeout));
        all_actions.add(action.name, std::move(written));
    }
    return Value::object({{"rules", std::move(all_rules)}, {"actions", std::move(all_actions)}});
}

}  // namespace daqling
