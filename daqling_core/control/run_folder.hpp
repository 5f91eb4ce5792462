#pragma once

#include <filesystem>

#include "daqling_core/module/status.hpp"
#include "daqling_core/platform/file.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

struct RunFolder : RunInfo {
    /// A lock on `topology.json`, to be dropped once the report is written. By it, the run list tells a run that is
    /// going from one whose controller has died.
    File sign_of_life;
};

/// Makes the next run's folder in `output`, with its `logs` folder and `topology.json`.
///
/// The number is above that of every folder there and of a bookkeeping file, so it is not used again when either
/// has been deleted. Two systems that share `output` get different numbers.
RunFolder create_run_folder(const std::filesystem::path& output, const Value& topology, std::uint64_t above = 0);

/// Writes a report in a run's folder. On a full disk, it takes the room that was set aside when the folder was made.
void write_report(const std::filesystem::path& path, const Value& report);

inline std::string run_folder_name(std::uint64_t number) { return fmt::format("run{:06}", number); }

/// That has ever been used in `output`, which exists.
std::uint64_t highest_run_number(const std::filesystem::path& output);

/// The files of a run on this host, which is called `host`, as its report has them. They are found in the folders
/// themselves, so that those of a module that died are listed too.
Value list_files(const Plan& plan, const std::filesystem::path& run_folder, std::span<const ModuleSnapshot> modules,
                 const std::string& host);

}  // namespace daqling
