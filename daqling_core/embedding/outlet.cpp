#include "daqling_core/embedding/outlet.hpp"

#include <utility>

#include "daqling_core/module/hatch.hpp"
#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

Clock::time_point deadline_after(Duration timeout) { return Clock::now() + std::min(timeout, Outlet::for_ever); }

}  // namespace

bool Outlet::refill(Clock::time_point deadline) {
    if (offset_ == batch_.size()) {
        offset_ = 0;
        ended_ = hatch_->take(batch_, deadline - Clock::now()) == Hatch::Outcome::closed;
    }
    return !batch_.empty();
}

const Record* Outlet::next(Clock::time_point deadline) {
    if (!refill(deadline)) {
        return nullptr;
    }
    const Record& record = Record::at(&batch_[offset_]);
    offset_ += record.bytes().size();
    return &record;
}

std::span<const std::byte> Outlet::next_batch(Duration timeout) {
    refill(deadline_after(timeout));
    return std::span{batch_}.subspan(std::exchange(offset_, batch_.size()));
}

std::optional<StoredRecord> Outlet::next_record(Duration timeout) {
    const auto deadline = deadline_after(timeout);
    while (const Record* record = next(deadline)) {
        if (record->is_data()) {
            return StoredRecord::copy_of(*record);
        }
    }
    return std::nullopt;
}

void Outlet::require_events() const {
    if (!has_events_) {
        throw Error{R"(the outlet "{}" gets no events. Take its records)", module_};
    }
}

std::optional<Event> Outlet::next_event(Duration timeout) {
    require_events();
    const auto deadline = deadline_after(timeout);
    while (const Record* record = next(deadline)) {
        if (record->kind == Kind::event_open) {
            const auto opening = record->as<EventOpening>();
            begun_ = Event{.number = record->sequence, .window = opening.window, .fired = opening.fired};
        } else if (begun_ && record->kind == Kind::event_close) {
            begun_->timestamp = record->timestamp;
            begun_->complete = !record->has(flag::incomplete);
            begun_->cut = record->has(flag::cut);
            begun_->missing.assign(record->items<Missing>().begin(), record->items<Missing>().end());
            return std::exchange(begun_, std::nullopt);
        } else if (begun_ && record->is_data()) {
            begun_->fragments.push_back(StoredRecord::copy_of(*record));
        }
    }
    return std::nullopt;
}

}  // namespace daqling
