#include "daqling_core/module/module.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// Once all have ended, the latest that any has stated: so that it is heard whether or not the end came with it.
Ticks common_watermark(std::span<Input> inputs) {
    Ticks earliest = end_of_time;
    Ticks latest = 0;
    for (const auto& input : inputs) {
        earliest = std::min(earliest, input.watermark());
        latest = std::max(latest, input.stated_watermark());
    }
    return std::min(earliest, latest);
}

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
    Output& output = context.output();
    const auto inputs = context.inputs();
    const auto catch_up = [&] {
        if (const Ticks common = common_watermark(inputs); common > watermark_) {
            watermark_ = common;
            advance(watermark_, output);
        }
    };
    catch_up();
    for (auto& input : inputs) {
        // Where time is matched, an input that is ahead waits in its ring, and not in this module's memory.
        while (!context.matched_by_time() || input.watermark() <= watermark_) {
            const Record* record = input.peek();
            if (record == nullptr || !context.is_next(input, *record)) {
                break;
            }
            if (record->is_data()) {
                process(*record, output);
            } else if (record->kind != Kind::watermark) {
                mark(*record, output);
            }
            input.pop(*record);
            if (record->kind == Kind::watermark) {
                catch_up();
            }
        }
    }
    if (!std::ranges::all_of(inputs, &Input::ended)) {
        return Progress::idle();
    }
    catch_up();
    finish(output);
    return Progress::done();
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
