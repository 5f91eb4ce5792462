#include "daqling_core/module/input.hpp"

#include "daqling_core/record/payloads.hpp"

namespace daqling {
namespace {

/// A sampling module may take any time over a record. Its steps must end all the same, so that it hears commands.
constexpr Duration longest_sampling_step = std::chrono::milliseconds{100};
/// Nor may it keep the run from ending: it skips what is left this long after its producer has finished.
constexpr Duration sampling_after_the_end = std::chrono::seconds{1};

}  // namespace

Input::Input(const InputSpec& spec, std::shared_ptr<Ring> ring, std::uint64_t run, Doorbell* writer)
    : spec_{spec},
      reader_{std::make_unique<RingReader>(std::move(ring), run, spec.cursor, writer)},
      is_contiguous_{spec.cursor && spec.sources.empty() && spec.share.rule == Share::Rule::all},
      batch_bytes_{std::min<std::uint64_t>(reader_->ring().capacity() / 8, 1U << 20U)},
      selection_{spec} {
    if (is_sampling() && is_framed(spec.stream.content)) {
        sampler_.emplace(*reader_);
    }
}

void Input::rejoin(std::uint64_t read) {
    const auto& shared = reader_->ring().shared();
    records_ = read;
    passed_over_ = saturating_subtract(reader_->records_before() - shared.records_before_run, read);
    // The producer may be waiting for a buffer, and that for this module's watermark. Then no later one would come.
    watermark_ = shared.watermark;
    if (sampler_) {
        sampler_->lose_track();
    } else {
        seeks_opening_ = is_framed(stream().content);
    }
}

void Input::pop_bytes(std::size_t bytes) {
    const std::byte* const first = reader_->ring().at(position());
    std::uint64_t records = 0;
    std::uint64_t payload_bytes = 0;
    for (std::size_t at = 0; at < bytes;) {
        const Record& record = Record::at(first + at);
        if (record.is_data()) {
            ++records;
            payload_bytes += record.size;
        } else {
            watermark_ = std::max(watermark_, record.timestamp);
        }
        at += record_stride(record.size);
    }
    records_ += records;
    bytes_ += payload_bytes;
    reader_->advance(bytes, records);
}

void Input::seek_opening() {
    while (const Record* record = reader_->peek()) {
        if (record->kind == Kind::event_open) {
            seeks_opening_ = false;
            return;
        }
        watermark_ = std::max(watermark_, record->kind == Kind::watermark ? record->timestamp : 0);
        passed_over_ += record->is_data() ? 1 : 0;
        reader_->pop(*record);
    }
}

void Input::begin_step() {
    reader_->poll();
    batch_start_ = position();
    if (seeks_opening_) {
        seek_opening();
    }
    batch_end_ = position() + batch_bytes_;
    has_popped_ = false;
    if (!is_sampling()) {
        return;
    }
    const auto now = Clock::now();
    step_ends_ = now + longest_sampling_step;
    if (!reader_->has_last_batch()) {
        return;
    }
    gives_up_ = gives_up_.value_or(now + sampling_after_the_end);
    if (now > *gives_up_) {
        reader_->skip_to_head();
        if (sampler_) {
            sampler_->lose_track();
        }
    }
}

bool Input::end_step() {
    if (spec_.share.rule == Share::Rule::by_number && !is_sampling()) {
        // While this module waits for something else, another replica may be waiting for the rest of its event.
        (void)select();
    }
    reader_->release(std::min(held_, position()));
    return has_popped_ || position() != batch_start_;
}

std::uint64_t Input::skipped() const {
    return passed_over_ + reader_->skipped() + (sampler_ ? sampler_->skipped() : 0);
}

const Record* Input::select() {
    while (const Record* record = peek_any()) {
        if (selection_.shows(*record)) {
            selected_ = record;
            return record->kind == Kind::event_close && !spec_.sources.empty() ? &narrow_closing(*record) : record;
        }
        passed_over_ += record->is_data() ? 1 : 0;
        pop_any(*record);
    }
    return nullptr;
}

void Input::pop_selected() {
    pop_any(*selected_);
    has_popped_ = true;
    if (is_sampling() && Clock::now() > step_ends_) {
        batch_end_ = 0;
    }
}

const Record* Input::peek_any() {
    if (sampler_) {
        return batch_end_ != 0 ? sampler_->peek() : nullptr;
    }
    return position() < batch_end_ ? reader_->peek() : nullptr;
}

void Input::pop_any(const Record& record) {
    selection_.pass(record);
    if (sampler_) {
        sampler_->pop(record);
    } else {
        reader_->pop(record);
    }
}

const Record& Input::narrow_closing(const Record& closing) {
    std::vector<Missing> missing;
    std::ranges::copy_if(closing.items<Missing>(), std::back_inserter(missing),
                         [&](const Missing& each) { return std::ranges::binary_search(spec_.sources, each.source); });
    Header header = closing;
    header.size = static_cast<std::uint32_t>(std::span{missing}.size_bytes());
    header.flags =
        static_cast<std::uint16_t>((header.flags & ~(flag::incomplete | flag::cut)) | closing_flags(missing));
    closing_.resize(record_stride(header.size));
    std::ranges::copy(std::as_bytes(std::span{missing}), std::ranges::copy(bytes_of(header), closing_.begin()).out);
    return Record::at(closing_.data());
}

}  // namespace daqling
