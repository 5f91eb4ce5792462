#include "daqling_core/module/event_filter.hpp"

#include <algorithm>

namespace daqling {
namespace {

template <typename Visit>
void for_each_record(std::span<const std::byte> bytes, Visit visit) {
    while (!bytes.empty()) {
        const Record& record = Record::at(bytes.data());
        visit(record);
        bytes = bytes.subspan(record.bytes().size());
    }
}

}  // namespace

EventFilter::EventFilter(Context& context)
    : accepted_{context.counter("accepted")},
      rejected_{context.counter("rejected")},
      torn_{context.loss_counter("torn", "events were never closed by their producer, and were not passed on")} {
    for (const auto& input : context.inputs()) {
        if (!is_framed(input.stream().content)) {
            throw Error{R"(judges events, but "{}" gives {})", input.name(), name_of(input.stream().content)};
        }
    }
}

Progress EventFilter::step(Context& context) {
    for (auto& input : context.inputs()) {
        read(input, context);
    }
    if (input_ != nullptr && input_->ended()) {
        ++torn_;
        forget_event();
    }
    if (!std::ranges::all_of(context.inputs(), &Input::ended)) {
        return Progress::idle();
    }
    finish();
    return Progress::done();
}

void EventFilter::read(Input& input, Context& context) {
    Output& output = context.output();
    while (const Record* record = input.peek()) {
        if (!context.is_next(input, *record)) {
            return;
        }
        const Kind kind = record->kind;
        if (kind == Kind::watermark && input_ != nullptr && input_ != &input) {
            input.pop(*record);
            continue;
        }
        if (input_ != nullptr && (kind == Kind::event_open || input_ != &input)) {
            ++torn_;
            forget_event();
        }
        if (input_ != nullptr || kind == Kind::event_open) {
            gather(input, *record);
        } else if (kind != Kind::watermark) {
            output.write(*record);
        }
        if (input_ != nullptr && kind == Kind::event_close) {
            judge(output);
        }
        input.pop(*record);
        if (input_ == nullptr && kind == Kind::watermark) {
            const Ticks earliest = std::ranges::min_element(context.inputs(), {}, &Input::watermark)->watermark();
            output.watermark(std::min(earliest, input.stated_watermark()));
        }
    }
}

void EventFilter::gather(Input& input, const Record& record) {
    const auto bytes = record.bytes();
    const std::size_t size = event_.size() + bytes.size();
    input_ = &input;
    if (input.is_in_place() && size <= input.ring_bytes() / 2) {
        if (event_.empty()) {
            input.hold_from(input.position());
        }
        // The ring is mapped twice in a row, so this holds across its end too.
        event_ = {event_.empty() ? bytes.data() : event_.data(), size};
        return;
    }
    if (size > max_whole_event_bytes) {
        throw Error{
            R"(event {} is larger than {}, the most that can be judged whole. Shorten its window, or pick "sources")",
            Record::at(event_.data()).sequence, Size{max_whole_event_bytes}.text()};
    }
    if (copy_.empty()) {
        copy_.assign(event_.begin(), event_.end());
        input.hold_from(std::nullopt);
    }
    copy_.insert(copy_.end(), bytes.begin(), bytes.end());
    event_ = copy_;
}

void EventFilter::judge(Output& output) {
    const Record& opening = Record::at(event_.data());
    const Record* closing = &opening;
    for_each_record(event_, [&](const Record& record) {
        closing = &record;
        if (record.is_data()) {
            fragments_.emplace_back(record);
        }
    });
    if (accept({opening, fragments_, *closing})) {
        ++accepted_;
        for_each_record(event_, [&](const Record& record) {
            // One input's watermark says nothing of the others.
            if (record.kind != Kind::watermark) {
                output.write(record);
            }
        });
    } else {
        ++rejected_;
    }
    forget_event();
}

void EventFilter::forget_event() {
    std::exchange(input_, nullptr)->hold_from(std::nullopt);
    event_ = {};
    copy_.clear();
    fragments_.clear();
}

}  // namespace daqling
