#pragma once

#include <vector>

#include "daqling_core/link/batch.hpp"
#include "daqling_core/link/link_end.hpp"

namespace daqling {

/// Checks the batches of a `LinkSender`, and writes their records into a ring that stands for the producer's.
class LinkReceiver final : public LinkEnd {
public:
    LinkReceiver(LinkRig& rig, Context& context);

    Progress step(Context& context) override;

private:
    /// These write as much of the first batch as there is room for, and return whether that was all.
    bool take(std::span<const std::byte> bytes, bool is_piece);
    bool unpack(std::span<const std::byte> batch);
    void show_delays();
    Progress end(bool is_broken_off);
    Progress wait();

    Output& output_;
    bool holds_credits_;
    Position first_position_;
    Position released_;
    std::size_t unpacked_ = 0;     ///< Of the first batch.
    std::size_t wanted_room_ = 0;  ///< For the record at which it has stopped.
    bool is_checked_ = false;      ///< The first batch is, and has not found room for all its records.
    std::vector<std::byte> pieces_;
    Clock::time_point delayed_until_;
};

}  // namespace daqling
