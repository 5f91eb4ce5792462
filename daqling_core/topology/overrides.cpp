#include "daqling_core/topology/overrides.hpp"

#include <algorithm>

#include "daqling_core/config/document.hpp"
#include "daqling_core/topology/module_keys.hpp"

namespace daqling {
namespace {

/// A faulty type gives null here, and is reported when the topology is read.
const Setting* find_setting(const Value& module, const std::string& name, const Registry& registry) {
    try {
        const auto& settings = registry.at(module.at("type").as_text()).settings;
        const auto found = std::ranges::find(settings, name, &Setting::name);
        return found == settings.end() ? nullptr : &*found;
    } catch (const Error&) {
        return nullptr;
    }
}

Value read_value(const std::string& text, const Setting* setting, const Origin& origin, Diagnostics& diagnostics) {
    const bool is_textual = setting != nullptr && (setting->type() == "text" || setting->type() == "path" ||
                                                   (setting->type() == "path or paths" && !text.starts_with('[')));
    if (is_textual && !text.starts_with('"') && text != "null") {
        return text;
    }
    try {
        return parse_document(text, origin, diagnostics);
    } catch (const Invalid&) {
        if (text.starts_with('{') || text.starts_with('[')) {
            throw;
        }
        return text;
    }
}

}  // namespace

void apply_override(Value& document, const std::string& assignment, const std::filesystem::path& folder,
                    const Registry& registry, Diagnostics& diagnostics) {
    const auto equals = assignment.find('=');
    const auto dot = assignment.find('.');
    const Origin origin{"--set " + assignment.substr(0, equals), folder};
    const Place place{std::make_shared<const Origin>(origin)};
    if (equals == std::string::npos || dot > equals) {
        diagnostics.add(place, "write MODULE.SETTING=VALUE, such as tpg.threshold=40");
        return;
    }
    Value* modules = document.is_object() ? document.find("modules") : nullptr;
    if (modules == nullptr || !modules->is_object()) {
        return;
    }
    const std::string name = assignment.substr(0, dot);
    const std::string key = assignment.substr(dot + 1, equals - dot - 1);
    Value* module = modules->find(name);
    if (module == nullptr) {
        std::vector<std::string> names;
        std::ranges::transform(modules->as_object(), std::back_inserter(names), &Value::Member::key);
        diagnostics.add(place, "there is no module {}.{}", Value{name}.brief(), suggest(name, names));
        return;
    }
    if (!module->is_object()) {
        return;
    }

    const Setting* setting = find_setting(*module, key, registry);
    const auto keys = module_keys();
    Value* target = module;
    if (setting != nullptr || std::ranges::find(keys, key) == keys.end()) {
        target = module->find("settings");
        if (target == nullptr) {
            target = &module->set("settings", Value::object());
            target->place = module->place;
        }
    }
    if (target->is_object()) {
        diagnostics.attempt("the value is", [&] {
            target->set(key, read_value(assignment.substr(equals + 1), setting, origin, diagnostics)).place = place;
        });
    }
}

Value read_assignments(const std::vector<std::string>& words, const Command& command,
                       const std::filesystem::path& folder) {
    Diagnostics diagnostics;
    Value arguments = Value::object();
    for (const auto& word : words) {
        const auto equals = word.find('=');
        const std::string key = word.substr(0, equals);
        const Origin origin{key, folder};
        const Place place{std::make_shared<const Origin>(origin)};
        if (equals == std::string::npos) {
            diagnostics.add(place, "write KEY=VALUE, such as duration=2s");
        } else if (arguments.find(key) != nullptr) {
            diagnostics.add(place, "is given twice");
        } else {
            const auto found = std::ranges::find(command.settings, key, &Setting::name);
            const Setting* setting = found == command.settings.end() ? nullptr : &*found;
            diagnostics.attempt("the value is", [&] {
                arguments.set(key, read_value(word.substr(equals + 1), setting, origin, diagnostics)).place = place;
            });
        }
    }
    diagnostics.throw_if_any();
    return arguments;
}

}  // namespace daqling
