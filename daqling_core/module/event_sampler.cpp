#include "daqling_core/module/event_sampler.hpp"

#include <utility>

namespace daqling {

const Record* EventSampler::peek() {
    if (whole_ > 0 && !has_event()) {
        copy_.clear();
        whole_ = shown_ = 0;
    }
    while (!has_event()) {
        const Position before = reader_->position();
        const Record* record = reader_->peek();
        if (record == nullptr) {
            if (reader_->position() != before || reader_->ended()) {
                lose_track();
            }
            return nullptr;
        }
        take(*record);
        reader_->pop(*record);
    }
    return &Record::at(&copy_[shown_]);
}

void EventSampler::lose_track() {
    copy_.resize(whole_);
    skipped_ += std::exchange(unshown_records_, 0);
    place_ = Place::unknown;
}

void EventSampler::take(const Record& record) {
    if (record.kind == Kind::event_open) {
        lose_track();
        place_ = Place::within_event;
    }
    if (copy_.size() + record.bytes().size() > max_whole_event_bytes) {
        lose_track();
    }
    if (place_ == Place::unknown && record.kind != Kind::watermark) {
        skipped_ += record.is_data() ? 1 : 0;
        place_ = record.kind == Kind::event_close ? Place::between_events : Place::unknown;
        return;
    }
    copy_.insert(copy_.end(), record.bytes().begin(), record.bytes().end());
    unshown_records_ += record.is_data() ? 1 : 0;
    if (record.kind == Kind::event_close) {
        place_ = Place::between_events;
    }
    if (place_ != Place::within_event) {
        whole_ = copy_.size();
        unshown_records_ = 0;
    }
}

}  // namespace daqling
