#include "daqling_core/module/module.hpp"
#include "modules/file_reader/dune_player.hpp"
#include "modules/file_reader/packet_file.hpp"
#include "modules/file_reader/packet_player.hpp"
#include "modules/file_reader/run_player.hpp"

namespace daqling {
namespace {

/// Tells raw packets, DUNE's files and runs apart, and leaves the rest to the player of each.
class FileReader : public Source {
public:
    using Settings = PlaySettings;

    static void describe(Description<Settings>& module) {
        module.summary("Plays a file of raw packets or one of DUNE's, or replays what a run has recorded.");
        module
            .setting("path", &Settings::path,
                     "A file of raw packets, a run file, a run's folder, or an HDF5 or fragment file of DUNE's.")
            .required()
            .existing_file();
        module.setting("format", &Settings::format, "Of packets: a preset's name, a JSON file or an object.");
        module.setting("fragment_type", &Settings::fragment_type,
                       R"(Of DUNE's files: the type of the fragments to read. Without it, 2 for "wib2", else 12.)");
        module.setting("module", &Settings::module, "Of a run: the recorded module to replay, if there are several.");
        module.setting("unpack", &Settings::unpack,
                       "Of recorded events: give their fragments, each once, and no events.");
        module
            .setting("repeat", &Settings::repeat,
                     "Play it this many times. Time and sequence run on, in the record headers only.")
            .at_least(1);
        module.setting(
            "sources", &Settings::sources,
            "The ids to expect. One that is silent makes the run lossy. Others are read too, but no event needs them.");
        module.setting("source_offset", &Settings::source_offset, "Added to every id.");
        module
            .setting("max_lag", &Settings::max_lag,
                     "Of packets: an expected source that falls this far behind the newest is silent.")
            .at_least(1);
        module.setting("sparse", &Settings::sparse,
                       "Of packets: its sources trigger themselves, so none is ever silent.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        const bool dune = is_dune(settings);
        if (settings.fragment_type && !dune) {
            planner.refuse("fragment_type", R"(cannot pick a "fragment_type", as {} is not one of DUNE's files)",
                           settings.path.string());
        } else if (!dune && is_run(settings)) {
            RunPlayer::plan(settings, planner);
        } else if (!dune && !settings.format) {
            planner.refuse("", R"(needs the setting "format", as {} is not a run file, nor one of DUNE's)",
                           settings.path.string());
        } else if (settings.module) {
            planner.refuse("module", R"(cannot pick a "module", as {} is not a run file)", settings.path.string());
        } else if (dune) {
            DunePackets::check(settings, planner);
            DunePackets file{settings};
            PacketPlayer::plan(settings, file, planner);
        } else if (settings.format) {
            PacketFile file{settings.path, *settings.format};
            PacketPlayer::plan(settings, file, planner);
        }
    }

    FileReader(const Settings& settings, Context& context) {
        context.rewind();
        if (is_dune(settings)) {
            player_ = std::make_unique<DunePlayer>(settings, context);
        } else if (settings.format && !is_run(settings)) {
            player_ = std::make_unique<PacketPlayer>(
                settings, std::make_unique<PacketFile>(settings.path, *settings.format), context);
        } else {
            player_ = std::make_unique<RunPlayer>(settings, context);
        }
    }

    Progress generate(Output& output) override { return player_->generate(output); }
    void finish(Output& output) override { player_->finish(output); }

private:
    static bool is_dune(const Settings& settings) {
        return !is_directory(settings.path) && DuneFile::is_one(settings.path);
    }

    static bool is_run(const Settings& settings) {
        return is_directory(settings.path) || begins_as_run_file(settings.path) ||
               (!settings.format && settings.path.extension() == ".daq");
    }

    std::unique_ptr<Source> player_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::FileReader, "file_reader")
