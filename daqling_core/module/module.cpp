#include "daqling_core/module/module.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// An absence marker outside any ring.
struct SilenceMarker {
    Header header;
    Absence reason = Absence::silent;

    [[nodiscard]] const Record& record() const { return Record::at(bytes_of(*this).data()); }
};

}  // namespace

Progress Source::step(Context& context) {
    if (!context.stopping()) {
        const Progress progress = context.paused() ? Progress::idle() : generate(context.output());
        if (progress.state != Progress::State::done) {
            return progress;
        }
    }
    finish(context.output());
    return Progress::done();
}

Progress Processor::step(Context& context) {
    const auto inputs = context.inputs();
    if (context.matched_by_time() && inputs.size() > 1) {
        watch_inputs(context);
    }
    catch_up(context);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
        read(index, context);
    }
    if (!std::ranges::all_of(inputs, &Input::ended)) {
        return Progress::idle();
    }
    catch_up(context);
    finish(context.output());
    return Progress::done();
}

void Processor::watch_inputs(Context& context) {
    if (!matching_) {
        std::vector<Input*> inputs;
        std::ranges::transform(context.inputs(), std::back_inserter(inputs), [](Input& input) { return &input; });
        matching_.emplace(Matching{{context, inputs}, TurnCheck{inputs}});
    }
    for (const auto index : matching_->quiet.update()) {
        const Input& input = context.inputs()[index];
        if (input.stream().content != Content::fragments && input.stream().content != Content::hits) {
            continue;
        }
        for (const auto source : input.sources()) {
            const SilenceMarker marker{{.size = sizeof(Absence),
                                        .kind = Kind::absence,
                                        .source = source,
                                        .timestamp = input.stated_watermark()}};
            mark(marker.record(), context.output());
        }
    }
}

void Processor::catch_up(Context& context) {
    const auto inputs = context.inputs();
    Ticks earliest = end_of_time;
    Ticks latest = 0;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
        if (!matching_ || !matching_->quiet.is_silent(index)) {
            earliest = std::min(earliest, inputs[index].watermark());
        }
        latest = std::max(latest, inputs[index].stated_watermark());
    }
    // Once all have ended, the latest that any has stated: so that it is heard whether or not the end came with it.
    if (const Ticks common = std::min(earliest, latest); common > watermark_) {
        watermark_ = common;
        advance(watermark_, context.output());
    }
}

void Processor::read(std::size_t index, Context& context) {
    Input& input = context.inputs()[index];
    Output& output = context.output();
    // Where time is matched, an input that is ahead waits in its ring, and not in this module's memory.
    while (!context.matched_by_time() || input.watermark() <= watermark_) {
        const Record* record = input.peek();
        if (record == nullptr || !context.is_next(input, *record)) {
            break;
        }
        if (matching_) {
            matching_->turns.see(index, *record);
        }
        if (record->is_data()) {
            process(*record, output);
        } else if (record->kind != Kind::watermark) {
            mark(*record, output);
        }
        input.pop(*record);
        if (record->kind == Kind::watermark) {
            catch_up(context);
        }
    }
}

Progress Sink::step(Context& context) {
    for (auto& input : context.inputs()) {
        while (const Record* record = input.peek()) {
            if (!context.is_next(input, *record)) {
                break;
            }
            if (record->is_data()) {
                consume(*record);
            } else {
                mark(*record);
            }
            input.pop(*record);
        }
    }
    if (!std::ranges::all_of(context.inputs(), &Input::ended)) {
        return Progress::idle();
    }
    finish();
    return Progress::done();
}

}  // namespace daqling
