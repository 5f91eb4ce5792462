#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "daqling_core/config/value.hpp"
#include "daqling_core/record/record.hpp"

namespace daqling {

/// One file of a run.
struct Part {
    std::filesystem::path path;
    std::string recorder;
    std::uint64_t number = 0;
    /// False if it begins after a stretch that was not recorded.
    bool continues = true;
    /// How many parts right before it are not there.
    std::uint64_t missing_before = 0;
    /// If `daq recover` wrote it: the losses of the original.
    std::optional<std::vector<std::string>> recovered;
    /// What is wrong with its description, if anything.
    std::string damage;
};

/// What one recorder has of one module.
struct Track {
    std::string module;  ///< With a replica's number.
    std::string recorder;
    std::uint32_t stream = 0;  ///< In the recorder's files.
    std::vector<Part> parts;   ///< In order.
    /// The sources that another track gives.
    std::set<SourceId> left_out;
    /// The recorder may have been shown only some of the module's sources.
    bool partial = false;
};

/// "builder" for "builder-1".
std::string without_replica(const std::string& name);

/// From the recorders' descriptions, for each replica of each module: the tracks that between them hold each of its
/// recorded records once. Their `parts` are left empty.
std::map<std::string, std::vector<Track>> choose_tracks(const std::map<std::string, Value>& descriptions);

}  // namespace daqling
