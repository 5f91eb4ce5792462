#include "daqling_core/module/context.hpp"

#include <algorithm>

namespace daqling {

Context::Context(const ModuleSpec& spec, const RunInfo& run, Status& status, Log& log,
                 std::function<Clock::time_point()> now)
    : spec_{spec},
      run_{run},
      status_{status},
      log_{log},
      now_{std::move(now)},
      joins_events_{
          spec.inputs.size() > 1 &&
          std::ranges::any_of(spec.inputs, [](const InputSpec& input) { return is_framed(input.stream.content); })},
      event_order_{spec.shares_by_itself ? Replica{} : spec.replica},
      records_in_{counter("records_in")},
      bytes_in_{counter("bytes_in")},
      records_out_{counter("records_out")},
      bytes_out_{counter("bytes_out")},
      started_{now_()} {
    inputs_.reserve(spec.inputs.size());
}

std::vector<Input*> Context::inputs_with(Content content) {
    std::vector<Input*> found;
    for (auto& input : inputs_) {
        if (input.stream().content == content) {
            found.push_back(&input);
        }
    }
    return found;
}

bool Context::is_next_in_order(const Input& input, const Record& record) {
    if (input.is_within_event()) {
        return true;
    }
    const bool was_disturbed = event_order_.is_disturbed();
    const auto index = static_cast<std::size_t>(&input - inputs_.data());
    const bool is_next = event_order_.is_next(inputs_, index, record, now_() - Clock::time_point{});
    if (event_order_.is_disturbed() && !was_disturbed) {
        report(Effect::irreproducible, fmt::format("event {} from {} was the first to come behind a higher number",
                                                   record.sequence, input.name()));
    }
    return is_next;
}

bool Context::must_spare(const Input& input) const {
    return (input.delays() & Ring::has_reserve) == 0 || std::ranges::none_of(inputs_, &Input::is_kept_by_network);
}

Output& Context::output() {
    if (!output_) {
        throw Error{"a module of type {} has no output", spec_.type};
    }
    return *output_;
}

void Context::report(Effect effect, std::string_view text) {
    status_.note(effect, text);
    if (effect == Effect::failure) {
        log_.write(Log::Level::error, text);
    } else {
        log_.write(effect == Effect::none ? Log::Level::info : Log::Level::warning, text);
    }
}

void Context::raise_alarm(std::string_view name, std::string_view text) {
    if (status_.raise_alarm(name, text)) {
        log_.warning("alarm: {}", text);
    }
}

void Context::clear_alarm(std::string_view name) {
    if (status_.clear_alarm(name)) {
        log_.info("alarm cleared: {}", name);
    }
}

void Context::rewind(std::uint64_t first) {
    if (restarts() == 0) {
        return;
    }
    Output& own = output();
    if (!own.in_line_.empty() && first == 0 && own.records_ > 0) {
        throw Error{R"(cannot be restarted, as the modules that are "inline" would get its records twice)"};
    }
    constexpr std::size_t counters_of_the_framework = 4;
    status_.recount(counters_of_the_framework);
    if (own.has_ring_readers_) {
        own.writer_.discard(saturating_subtract(own.records_ + own.before_restart_.markers, first));
    } else {
        own.records_ = first;
    }
}

void Context::begin_step() {
    for (auto& input : inputs_) {
        input.begin_step();
    }
}

bool Context::end_step() {
    const std::scoped_lock turn{turns_};
    if (output_) {
        output_->writer_.publish();
        pass_on_delay();
    }
    bool moved = false;
    for (auto& input : inputs_) {
        moved = input.end_step() || moved;
    }
    update_counters();
    return moved;
}

void Context::pass_on_delay() {
    std::uint8_t delay = 0;
    for (const auto& input : inputs_) {
        delay |= input.delays() & Ring::by_network;
    }
    auto& shown = output().writer_.ring().shared().delays;
    if (!inputs_.empty() && shown.load(std::memory_order_relaxed) != delay) {
        shown = delay;
    }
}

void Context::publish() {
    if (output_) {
        output_->writer_.publish();
    }
    update_counters();
}

void Context::update_counters() {
    if (output_) {
        const auto discarded = output_->writer_.take_discarded();
        output_->records_ -= discarded.records;
        output_->bytes_ -= discarded.bytes;
        records_out_.set(output_->records_);
        bytes_out_.set(output_->bytes_);
    }
    std::uint64_t records = 0;
    std::uint64_t bytes = 0;
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
        const auto& input = inputs_[index];
        Counter{status_.link(index).read}.set(input.records_);
        Counter{status_.link(index).skipped}.set(input.skipped());
        records += input.records_;
        bytes += input.bytes_;
    }
    records_in_.set(records);
    bytes_in_.set(bytes);
}

void Context::Driver::connect_input(std::shared_ptr<Ring> ring, Doorbell* writer) {
    auto& inputs = context_.inputs_;
    inputs.emplace_back(context_.spec_.inputs.at(inputs.size()), std::move(ring), context_.run_.number, writer);
}

void Context::Driver::connect_output(RingWriter& writer, std::function<void(std::size_t)> wait_for_space) {
    if (const auto& stream = context_.spec_.output) {
        context_.output_.emplace(*stream, writer, std::move(wait_for_space));
    }
}

void Context::Driver::connect_in_line(InLineLink& link) {
    const ModuleSpec& spec = context_.spec_;
    Output& output = context_.output();
    output.in_line_.push_back(&link);
    output.has_ring_readers_ = spec.readers.size() + spec.samplers.size() > output.in_line_.size();
}

void Context::Driver::resume() {
    auto& inputs = context_.inputs_;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
        inputs[index].rejoin(context_.status_.link(index).read);
        inputs[index].bytes_ = index == 0 ? context_.bytes_in_.value() : 0;  // Only their sum is ever shown.
    }
    if (auto& output = context_.output_) {
        const Ring::Checkpoint& before = output->before_restart_ = output->writer_.resume_run();
        const std::uint64_t in_ring = before.records - output->writer_.ring().shared().records_before_run;
        output->records_ = output->has_ring_readers_ ? in_ring : context_.records_out_.value();
        output->bytes_ = output->has_ring_readers_ ? before.payload_bytes : context_.bytes_out_.value();
        output->watermark_ = before.watermark;
    }
    context_.update_counters();
}

void Context::Driver::mend_output() {
    if (!context_.output_) {
        return;
    }
    Output& output = *context_.output_;
    const Ring::Checkpoint& before = output.before_restart_;
    const Content content = output.stream().content;
    std::vector<Missing> missing;
    for (const auto source : output.stream().sources()) {
        missing.push_back({source, Absence::lost});
        if (content == Content::fragments || content == Content::hits) {
            output.absence(source, before.watermark, Absence::lost);
        }
    }
    if (before.is_within_event) {
        output.write({.kind = Kind::event_close,
                      .flags = flag::incomplete,
                      .sequence = before.next_event - 1,
                      .timestamp = before.event_time},
                     std::as_bytes(std::span{missing}));
    }
}

bool Context::Driver::has_news() const {
    return std::ranges::any_of(context_.inputs_, [](const Input& input) { return reader_of(input).has_news(); });
}

void Context::Driver::set_paused(bool paused) {
    auto& paused_at = context_.paused_at_;
    if (paused && !paused_at) {
        paused_at = context_.now_();
    } else if (!paused && paused_at) {
        context_.started_ += context_.now_() - *paused_at;
        paused_at.reset();
    }
}

void Context::Driver::abandon_inputs() {
    context_.is_aborted_ = true;
    for (auto& input : context_.inputs_) {
        reader_of(input).abandon();
    }
}

}  // namespace daqling
