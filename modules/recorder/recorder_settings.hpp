#pragma once

#include "daqling_core/module/module.hpp"

namespace daqling {

/// One path, or a list of them.
struct Paths {
    std::vector<std::filesystem::path> all;
};

template <>
struct SettingType<Paths> {
    using List = SettingType<std::vector<std::filesystem::path>>;

    static std::string name() { return "path or paths"; }
    static Paths read(const Value& value) {
        if (value.is_null()) {
            return {};
        }
        return {value.is_list() ? List::read(value) : std::vector{value.as_path()}};
    }
    static Value write(const Paths& paths) {
        if (paths.all.empty()) {
            return {};
        }
        return paths.all.size() == 1 ? Value{paths.all.front().string()} : List::write(paths.all);
    }
};

struct RecorderSettings {
    std::string mode = "continuous";
    DataSpan history;
    Paths directory;
    std::optional<Size> max_file_size;
    std::optional<Duration> max_file_duration;
    std::optional<std::uint64_t> max_file_events;
    std::optional<DataSpan> max_file_gap;
    std::optional<Size> min_free_space;
    Rate max_rate;
    std::string io = "direct";

    static void describe(Description<RecorderSettings>& module) {
        using Self = RecorderSettings;
        module.setting("mode", &Self::mode, R"(It records everything, or what the command "record" asks for.)")
            .one_of({"continuous", "on_command"});
        module.setting("history", &Self::history,
                       R"(On command: begin this long before the command. These data wait in the producer's ring. )"
                       R"(If their rate is not known, set its "ring" to 1.5 times what comes in this time.)");
        module.setting("directory", &Self::directory,
                       "Write into a folder for each run in this one, and not into the run's own folder. Of several, "
                       "each new file goes to the next that has room, and replicas share them out.");
        module.setting("max_file_size", &Self::max_file_size, "Begin a new file rather than go beyond this size.")
            .at_least(1);
        module
            .setting("max_file_duration", &Self::max_file_duration,
                     "Close a file this long after its first data. Pauses do not count.")
            .at_least(0.001);
        module
            .setting("max_file_events", &Self::max_file_events,
                     "Begin a new file after this many events; or records, if no input has events.")
            .at_least(1);
        module
            .setting("max_file_gap", &Self::max_file_gap,
                     "Begin a new file where all inputs have no data for longer than this: one file for each burst.")
            .at_least(1);
        module.setting("min_free_space", &Self::min_free_space,
                       "The floor: below it a run does not start, and goes on in another directory or ends. Without "
                       "it, 256 MiB, or a twentieth of a smaller disk.");
        module.setting(
            "max_rate", &Self::max_rate,
            R"(Write no faster than this, such as "200 MB/s", to spare a shared disk or to rehearse a slow one.)");
        module
            .setting("io", &Self::io,
                     R"("direct" is io_uring with O_DIRECT, where granted; "plain" goes through the page cache.)")
            .one_of({"direct", "plain"});
    }

    [[nodiscard]] bool is_on_command() const { return mode == "on_command"; }
};

}  // namespace daqling
