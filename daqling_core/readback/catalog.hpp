#pragma once

#include <map>
#include <set>

#include "daqling_core/config/value.hpp"
#include "daqling_core/readback/chunk_cursor.hpp"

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

/// The files of a run, and what they hold, by their descriptions.
class Catalog {
public:
    /// Takes a run's folder, or one file. Throws if it is neither.
    explicit Catalog(const std::filesystem::path& path);

    /// By recorder and number.
    [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
    /// Missing files, and damage to descriptions and to the report.
    [[nodiscard]] const std::vector<Damage>& damage() const { return damage_; }
    /// The description that a recorder's files share. If none of them has one left, it is a guess.
    [[nodiscard]] const Value& description(const std::string& recorder) const { return descriptions_.at(recorder); }
    /// The part's own description, or else that of its recorder with its number.
    [[nodiscard]] Value description_of(const Part& part) const;

    /// The recorded modules, as the topology names them.
    [[nodiscard]] std::vector<std::string> modules() const;
    /// The tracks that between them hold each recorded record of a module once. A name stands for all its replicas.
    [[nodiscard]] std::vector<Track> tracks(const std::string& module) const;

private:
    std::vector<std::filesystem::path> list_files(const std::filesystem::path& folder);
    void add_part(const std::filesystem::path& path);
    void put_in_order(bool whole_run);

    std::vector<Part> parts_;
    std::map<std::string, Value> descriptions_;
    std::vector<Damage> damage_;
};

}  // namespace daqling
