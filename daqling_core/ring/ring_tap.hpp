#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "daqling_core/ring/ring.hpp"

namespace daqling {

/// Samples a ring from outside its system. It has no cursor and no doorbell, so the writer knows nothing of it. It maps
/// the ring only while it reads, so it never keeps the memory of a system that has gone.
class RingTap {
public:
    /// Begins at the head.
    explicit RingTap(std::filesystem::path path);

    /// Whole records, markers included, that have come since the last call and are still there. It does not wait.
    /// With `whole_events`, nothing of an event is given unless all of it is. No result means that the ring is gone.
    std::optional<std::vector<std::byte>> read(bool whole_events);
    /// The data records that it has missed.
    [[nodiscard]] std::uint64_t skipped() const { return passed_ - given_ - held_records_; }

private:
    /// Returns whether `copy` follows on what was read before.
    bool copy_news(const Ring& ring, std::vector<std::byte>& copy);
    std::vector<std::byte> cut_events(std::span<const std::byte> records);
    void drop_event();

    std::filesystem::path path_;
    std::uint64_t inode_ = 0;
    Ring::Mark mark_;
    std::uint64_t passed_ = 0;
    std::uint64_t given_ = 0;
    std::vector<std::byte> event_;  ///< What has come of one that is still open.
    std::uint64_t held_records_ = 0;
};

}  // namespace daqling
