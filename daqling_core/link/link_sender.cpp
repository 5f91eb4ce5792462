#include "daqling_core/link/link_sender.hpp"

namespace daqling {
namespace {

/// A quiet stream may have thousands of watermarks a second, and a message costs the same however small.
constexpr Duration time_between_bare_watermarks = std::chrono::milliseconds{1};

/// Under a rate limit, a batch is no longer than the throttle's burst.
std::size_t batch_capacity(const LinkSettings& settings) {
    const double most = static_cast<double>(std::min<std::uint64_t>(LinkEnd::batch_bytes, settings.queue_bytes / 8));
    const double in_a_burst = settings.bytes_per_second.value_or(1e12) * to_seconds(Throttle::burst);
    return static_cast<std::size_t>(std::clamp(in_a_burst, std::min(1024.0, most), most));
}

}  // namespace

LinkSender::LinkSender(LinkRig& rig, Context& context)
    : LinkEnd{rig, context},
      input_{context.inputs().front()},
      takers_(rig.settings.takers.begin(), rig.settings.takers.end()),
      capacity_{batch_capacity(rig.settings)},
      first_position_{input_.position()},
      sent_{context.counter(link_counter::sent)},
      unwanted_{context.counter(link_counter::unwanted)},
      queued_bytes_{context.counter(link_counter::queued_bytes)},
      resent_{context.counter(link_counter::resent)} {}

Progress LinkSender::step(Context& /*context*/) {
    bool has_moved = listen(input_.is_sampling() ? Effect::irreproducible : Effect::loss);
    show_alarm();
    if (is_severed() || is_aborted()) {
        return discard();
    }
    const Position position = input_.position();
    const std::uint64_t passed = input_.records_passed();
    take_in();
    has_moved = has_moved || input_.position() != position || input_.records_passed() != passed;
    has_moved = transmit() || has_moved;
    has_moved = hold_decisions() || has_moved;
    queued_bytes_.set(queued());
    resent_.set(line().resent());
    if (has_posted_end_ && line().backlog() == 0) {
        return Progress::done();
    }
    return has_moved ? Progress::busy() : wait();
}

void LinkSender::show_alarm() {
    constexpr std::string_view name = "link down";
    if (line().quiet_for() > Line::quiet_of_an_absence) {
        context().raise_alarm(name, fmt::format(R"(does not reach host "{}")", rig().settings.far_host));
    } else {
        context().clear_alarm(name);
    }
}

std::uint64_t LinkSender::queued() { return line().backlog_bytes() + (batch_ ? batch_->size() : 0); }

void LinkSender::take_in() {
    while (has_room()) {
        const Record* record = input_.peek();
        if (record == nullptr) {
            break;
        }
        if (is_wanted(*record)) {
            append(*record);
            sent_ += record->is_data() ? 1 : 0;
        } else {
            unwanted_ += record->is_data() ? 1 : 0;
        }
        input_.pop(*record);
    }
    if (input_.ended() && !std::exchange(has_posted_end_, true)) {
        post_batch();
        line().post(
            Parcel::of({}, static_cast<std::uint16_t>(input_.broken_off() ? BatchTag::broken_off : BatchTag::end)));
    }
}

void LinkSender::append(const Record& record) {
    auto bytes = record.bytes();
    if (batch_ && batch_->room() < bytes.size()) {
        post_batch();
    }
    // In pieces, a large record keeps to the rate limit, and a slow wire is not taken for a dead one.
    for (; bytes.size() > capacity_; bytes = bytes.subspan(capacity_)) {
        auto piece = line().blank(capacity_);
        piece->append(bytes.first(capacity_));
        piece->tag = static_cast<std::uint16_t>(BatchTag::piece);
        line().post(std::move(piece));
    }
    if (!batch_) {
        batch_ = line().blank(capacity_);
    }
    batch_->append(bytes);
    is_urgent_ = is_urgent_ || record.kind != Kind::watermark;
}

bool LinkSender::is_wanted(const Record& record) {
    bool is_wanted = takers_.empty();
    for (auto& taker : takers_) {
        is_wanted = is_wanted || taker.shows(record);
        taker.pass(record);
    }
    return is_wanted;
}

void LinkSender::post_batch() {
    if (has_batch()) {
        // A few records do not keep all that memory while they are under way.
        line().post(batch_->size() < capacity_ / 8 ? batch_->split_off() : std::exchange(batch_, nullptr));
        is_urgent_ = false;
        posted_at_ = Clock::now();
    }
}

bool LinkSender::could_send_batch() { return has_batch() && !line().has_unsent() && line().is_window_open(); }

Duration LinkSender::until_batch_is_due() const {
    // Whoever is held back may be waiting for just that watermark.
    const bool is_urgent = is_urgent_ || input_.is_held_back();
    return is_urgent ? Duration{} : posted_at_ + time_between_bare_watermarks - Clock::now();
}

bool LinkSender::transmit() {
    const auto admits = [this](std::size_t bytes) {
        if (!rig().throttle) {
            return true;
        }
        const auto now = Clock::now();
        const auto turn = turn_ ? *turn_ : rig().throttle->book(bytes, now);
        turn_ = turn > now ? std::optional{turn} : std::nullopt;
        return turn <= now;
    };
    bool has_sent = line().transmit(admits);
    // A batch goes on filling for as long as it could not be sent anyway, or more is at hand.
    if (could_send_batch() && (input_.is_drained() || !takers_.empty()) && until_batch_is_due() <= Duration{}) {
        post_batch();
        has_sent = line().transmit(admits) || has_sent;
    }
    const bool is_held_back = input_.is_held_back() || (delays_of(input_) & Ring::held_back_afar) != 0;
    const bool is_delayed = turn_.has_value() || (delays_of(input_) & Ring::by_network) != 0;
    const bool has_reserve = !has_posted_end_ && queued() < rig().settings.queue_bytes / 4 * 3;
    line().set_note((is_held_back && input_.is_drained() ? Ring::held_back_afar : 0) |
                    (is_delayed ? Ring::by_network : 0) | (has_reserve ? Ring::has_reserve : 0) |
                    (line().has_unsent() ? note_of_backlog : 0));
    return has_sent;
}

bool LinkSender::hold_decisions() {
    if (input_.stream().content != Content::decisions || input_.is_sampling()) {
        return false;
    }
    // The far ring has the same records, so the bytes that are released there count here.
    const std::uint64_t released = std::clamp(line().far_note(), released_bytes_, input_.position() - first_position_);
    input_.hold_from(first_position_ + released);
    return std::exchange(released_bytes_, released) != released;
}

Progress LinkSender::wait() {
    const bool can_take = has_room() && !has_posted_end_;
    const bool is_at_work = turn_ || could_send_batch() || !line().is_level();
    Duration longest = could_send_batch() ? until_batch_is_due() : Line::pulse_period;
    longest = turn_ ? *turn_ - Clock::now() : longest;
    return rest(is_at_work ? Activity::working : Activity::waiting_for_input,
                can_take ? Doorbell::data : Doorbell::command, longest, [&] { return can_take && has_news(input_); });
}

Progress LinkSender::discard() {
    input_.hold_from(std::nullopt);
    queued_bytes_.set(0);
    while (const Record* record = input_.peek()) {
        input_.pop(*record);
    }
    return input_.ended() ? Progress::done() : Progress::idle();
}

}  // namespace daqling
