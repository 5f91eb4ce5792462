#pragma once

#include <optional>
#include <vector>

#include "daqling_core/link/batch.hpp"
#include "daqling_core/link/link_end.hpp"
#include "daqling_core/module/selection.hpp"

namespace daqling {

/// Copies from a ring what another host wants of it, into a queue of its own, and sends that in batches. So a slow
/// host holds the ring only once its queue is full.
///
/// Decisions are the exception. They stay in the ring until the far host's readers have released them, as that is
/// what a trigger's credits count.
class LinkSender final : public LinkEnd {
public:
    LinkSender(LinkRig& rig, Context& context);

    Progress step(Context& context) override;

private:
    void show_alarm();
    [[nodiscard]] std::uint64_t queued();
    [[nodiscard]] bool has_room() { return queued() < rig().settings.queue_bytes; }
    void take_in();
    void append(const Record& record);
    bool is_wanted(const Record& record);
    [[nodiscard]] bool has_batch() const { return batch_ && batch_->size() > 0; }
    void post_batch();
    [[nodiscard]] bool could_send_batch();
    [[nodiscard]] Duration until_batch_is_due() const;
    bool transmit();
    bool hold_decisions();
    Progress wait();
    Progress discard();

    Input& input_;
    std::vector<Selection> takers_;
    std::size_t capacity_;  ///< Of a batch.
    std::shared_ptr<Parcel> batch_;
    bool is_urgent_ = false;  ///< The batch has more than watermarks.
    Clock::time_point posted_at_;
    bool has_posted_end_ = false;
    std::optional<Clock::time_point> turn_;  ///< Booked for the next batch.
    Position first_position_;
    std::uint64_t released_bytes_ = 0;
    Counter sent_;
    Counter unwanted_;
    Counter queued_bytes_;
    Counter resent_;
};

}  // namespace daqling
