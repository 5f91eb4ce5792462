#include "daqling_core/ring/ring_tap.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "daqling_core/platform/error.hpp"
#include "daqling_core/record/record.hpp"

namespace daqling {
namespace {

/// A tap that is further behind skips ahead, so that what it shows is recent.
constexpr std::uint64_t longest_backlog = 64U << 20U;
constexpr std::uint64_t largest_tapped_event = std::uint64_t{2} << 30U;
constexpr int attempts_to_copy = 8;

std::uint64_t inode_of(const File& file) {
    struct stat status{};
    return ::fstat(file.descriptor(), &status) == 0 ? status.st_ino : 0;
}

template <typename Visit>
void visit_records(std::span<const std::byte> records, Visit visit) {
    while (!records.empty()) {
        const Record& record = Record::at(records.data());
        visit(record);
        records = records.subspan(record.bytes().size());
    }
}

}  // namespace

RingTap::RingTap(std::filesystem::path path) : path_{std::move(path)} {
    const auto ring = Ring::open(path_);
    inode_ = inode_of(ring->file());
    mark_ = ring->mark();
}

std::optional<std::vector<std::byte>> RingTap::read(bool whole_events) {
    std::shared_ptr<Ring> ring;
    try {
        ring = Ring::open(path_);
    } catch (const Error&) {
        return std::nullopt;
    }
    if (inode_of(ring->file()) != inode_) {
        return std::nullopt;
    }
    std::vector<std::byte> records;
    if (!copy_news(*ring, records) || !whole_events) {
        drop_event();
    }
    if (whole_events) {
        records = cut_events(records);
    }
    visit_records(records, [this](const Record& record) { given_ += record.is_data() ? 1 : 0; });
    return records;
}

bool RingTap::copy_news(const Ring& ring, std::vector<std::byte>& copy) {
    const auto& shared = ring.shared();
    const auto oldest_intact = [&] { return saturating_subtract(shared.claim.load(), ring.capacity()); };
    const Ring::Mark last = mark_;
    // Within an event, any backlog is worth having.
    std::uint64_t reach = event_.empty() ? longest_backlog : ring.capacity();
    Position from = 0;
    for (int attempt = 0; attempt < attempts_to_copy; ++attempt) {
        mark_ = ring.mark();
        from = last.position;
        if (from < std::max(oldest_intact(), saturating_subtract(mark_.position, reach))) {
            const Position least = std::max(
                {from, oldest_intact(), saturating_subtract(mark_.position, std::min(reach, longest_backlog))});
            from = mark_.position;
            for (const Position landmark : shared.landmarks) {
                from = landmark >= least ? std::min(from, landmark) : from;
            }
        }
        copy.assign(ring.at(from), ring.at(from) + (mark_.position - from));
        // x86 keeps loads in order, so only the compiler must be kept from moving the copy below this test.
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (from >= oldest_intact()) {
            break;
        }
        // The writer has caught up with the copy. A shorter one has more time, and needs less.
        reach = std::max(copy.size() * 2 / 3, ring.capacity() / 4);
        copy.clear();
        from = mark_.position;
    }
    passed_ += saturating_subtract(mark_.records, last.records);
    return from == last.position;
}

std::vector<std::byte> RingTap::cut_events(std::span<const std::byte> records) {
    std::vector<std::byte> whole;
    visit_records(records, [&](const Record& record) {
        if (record.kind == Kind::event_open || event_.size() > largest_tapped_event) {
            drop_event();
        }
        if (record.kind == Kind::event_open || !event_.empty()) {
            event_.insert(event_.end(), record.bytes().begin(), record.bytes().end());
            held_records_ += record.is_data() ? 1 : 0;
        }
        if (record.kind == Kind::event_close) {
            whole.insert(whole.end(), event_.begin(), event_.end());
            drop_event();
        }
    });
    return whole;
}

void RingTap::drop_event() {
    event_.clear();
    held_records_ = 0;
}

}  // namespace daqling
