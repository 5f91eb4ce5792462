#pragma once

#include <map>

#include "daqling_core/config/value.hpp"
#include "daqling_core/readback/chunk_cursor.hpp"
#include "daqling_core/readback/track.hpp"

namespace daqling {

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
    std::map<std::string, std::vector<Track>> tracks_;  ///< By replica, and without their parts.
    std::vector<Damage> damage_;
};

}  // namespace daqling
