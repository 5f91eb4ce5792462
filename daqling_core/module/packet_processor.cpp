#include "daqling_core/module/packet_processor.hpp"

#include <thread>
#include <unordered_map>

#include "daqling_core/module/crew.hpp"

namespace daqling {

/// Collects the records of a stand-alone processor's inputs, which stay in their rings until the step ends.
class PacketProcessor::RingFeed : public Processor {
public:
    RingFeed(PacketProcessor& module, Context& context, Dealing dealing)
        : module_{module},
          context_{context},
          dealing_{dealing},
          are_in_place_{std::ranges::all_of(context.inputs(), &Input::is_in_place)},
          shares_(context.spec_.workers) {
        if (shares_.size() == 1) {
            return;
        }
        for (auto& input : context.inputs()) {
            // Workers wait for each other after each batch, so it must be worth that to each.
            input.batch_bytes_ = std::min(input.ring_bytes() / 5, 2 * input.batch_bytes_ * shares_.size());
        }
        crew_.emplace(context, [this](std::size_t worker) { work_on_share(worker); });
    }

    Progress step(Context& context) override {
        const Progress progress = Processor::step(context);
        flush();
        if (crew_) {
            crew_->account();
        }
        return progress;
    }

    void process(const Record& record, Output& /*output*/) override {
        // Each header gives the place of the next, so without a guess they would come from memory one by one.
        const std::byte* guess = record.bytes().data() + slice * record.bytes().size();
        __builtin_prefetch(guess);
        __builtin_prefetch(guess + 64);
        shares_[worker_for(record)].push_back({record, record.payload()});
        ++collected_;
        if (!are_in_place_ || (!crew_ && collected_ == slice)) {
            flush();
        }
    }

    void advance(Ticks watermark, Output& /*output*/) override { watermark_due_ = watermark; }

    void mark(const Record& marker, Output& output) override {
        flush();
        module_.mark({marker, marker.payload()}, output);
    }

    void finish(Output& output) override {
        flush();
        module_.finish(output);
    }

private:
    static constexpr std::size_t slice = 16;

    std::size_t worker_for(const Record& record) {
        if (!crew_) {
            return 0;
        }
        if (dealing_ == Dealing::evenly) {
            return collected_ / slice % shares_.size();
        }
        return worker_of_.try_emplace(record.source, worker_of_.size() % shares_.size()).first->second;
    }

    void work_on_share(std::size_t worker) {
        if (!shares_[worker].empty()) {
            module_.process(worker, shares_[worker]);
        }
    }

    void flush() {
        if (std::exchange(collected_, 0) > 0) {
            crew_ ? crew_->work() : work_on_share(0);
            for (std::size_t worker = 0; worker < shares_.size(); ++worker) {
                if (!shares_[worker].empty()) {
                    module_.deliver(worker, context_.output());
                    shares_[worker].clear();
                }
            }
        }
        if (const auto watermark = std::exchange(watermark_due_, std::nullopt)) {
            module_.advance(*watermark, context_.output());
        }
    }

    PacketProcessor& module_;
    Context& context_;
    Dealing dealing_;
    bool are_in_place_;
    std::vector<std::vector<Packet>> shares_;
    std::size_t collected_ = 0;
    std::optional<Ticks> watermark_due_;
    std::unordered_map<SourceId, std::size_t> worker_of_;
    std::optional<Crew> crew_;
};

PacketProcessor::PacketProcessor(Context& context, Dealing dealing)
    : context_{context},
      feed_{context.spec_.is_in_line() ? nullptr : std::make_unique<RingFeed>(*this, context, dealing)} {}

PacketProcessor::~PacketProcessor() = default;

std::size_t PacketProcessor::workers() const {
    return feed_ ? context_.spec_.workers : context_.spec_.inputs.front().in_line_workers;
}

Progress PacketProcessor::step(Context& context) {
    if (!feed_) {
        return step_in_line();
    }
    const Progress progress = feed_->step(context);
    return progress.state == Progress::State::done ? progress : tick(context.output());
}

Progress PacketProcessor::step_in_line() {
    Input& input = context_.inputs().front();
    if (std::exchange(was_moving_, !input.is_drained()) && input.is_drained() && !input.ended()) {
        // If it slept on its doorbell, the source would spend a system call on each watermark.
        std::this_thread::sleep_for(std::chrono::microseconds{250});
        return Progress::busy();
    }
    const Workers::Turn turn{context_};
    if (failure_) {
        std::rethrow_exception(failure_);
    }
    const Ticks before = input.stated_watermark();
    while (const Record* record = input.peek()) {
        // All else has come in line.
        record->kind == Kind::watermark ? input.pop(*record) : input.reader_->pop(*record);
    }
    Output& output = context_.output();
    if (input.stated_watermark() > before) {
        advance(input.stated_watermark(), output);
    }
    if (input.ended()) {
        has_left_ = true;
        finish(output);
        return Progress::done();
    }
    const Progress progress = tick(output);
    note_congestion();
    return link_->is_congested() ? Progress::idle(std::chrono::milliseconds{1}) : progress;
}

void PacketProcessor::take_in_line(std::size_t worker, std::span<const Packet> packets) noexcept {
    try {
        if (has_left_) {
            return;
        }
        const bool are_data = packets.front().header.is_data();
        if (are_data) {
            process(worker, packets);
        }
        const Workers::Turn turn{context_};
        if (has_left_) {
            return;
        }
        if (!are_data) {
            mark(packets.front(), context_.output());
            return;
        }
        deliver(worker, context_.output());
        Input& input = context_.inputs().front();
        input.records_ += packets.size();
        for (const auto& packet : packets) {
            input.bytes_ += packet.payload.size();
        }
        note_congestion();
    } catch (...) {
        const Workers::Turn turn{context_};
        failure_ = failure_ ? failure_ : std::current_exception();
        has_left_ = true;
    }
}

void PacketProcessor::note_congestion() {
    Output& output = context_.output();
    const bool is_congested = !output.has_room(2 * std::size_t{output.stream().max_payload});
    if (is_congested != link_->is_congested()) {
        link_->is_congested_ = is_congested;
    }
}

}  // namespace daqling
