#pragma once

#include <filesystem>

#include "daqling_core/module/spec.hpp"
#include "daqling_core/platform/file.hpp"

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

}  // namespace daqling
