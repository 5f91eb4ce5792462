#pragma once

#include <string>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// A value that is only kept.
struct KeptValue {
    Value value;

    static KeptValue read(const Value& given) { return {given}; }
    [[nodiscard]] Value write() const { return value; }
};

template <>
struct SettingType<KeptValue> : SelfDescribing<KeptValue> {
    static std::string name() { return "any value"; }
};

/// Holds the place of a module that is yet to be written. Its output has no source.
class StandIn : public Module {
public:
    struct Settings {
        std::string original_type;
        KeptValue original_settings;
        KeptValue original_links;
    };

    static void declare(Description<Settings>& module) {
        module.setting("original_type", &Settings::original_type, "The type of module that it stands in for.")
            .required();
        module.setting("original_settings", &Settings::original_settings, "That module's settings. They are not used.");
        module.setting("original_links", &Settings::original_links,
                       "What fed each input of that module. They are not used.");
    }

    static void plan(const Settings& /*settings*/, Planner& planner) {
        Stream nothing;
        if (!planner.inputs().empty()) {
            nothing.clock_hz = planner.inputs().front().stream.clock_hz;
        }
        planner.set_output(std::move(nothing));
    }

    StandIn(const Settings& settings, Context& context) {
        context.report(Effect::loss, fmt::format("is only a stand-in for {}, so this is not a real run",
                                                 Value{settings.original_type}.brief()));
    }

protected:
    /// The last watermark there is, so that nobody waits for more.
    static void promise_nothing(Context& context) { context.output().watermark(end_of_time - 1); }
};

}  // namespace daqling
