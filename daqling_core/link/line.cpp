#include "daqling_core/link/line.hpp"

#include <algorithm>
#include <array>

#include "daqling_core/link/zeromq.hpp"

namespace daqling {
namespace {

constexpr std::uint32_t line_magic = 0x31'4c5144;  // "DQL1"

}  // namespace

/// The first frame of every message. A parcel is the second.
struct Line::Head {
    std::uint32_t magic;
    std::uint16_t tag;
    std::uint16_t reserved;
    std::uint64_t session;
    std::uint64_t serial;
    std::uint64_t number;  ///< Of its parcel, or else of the next.
    std::uint64_t received;
    std::uint64_t taken;
    std::uint32_t round;
    std::uint32_t round_with_gap;
    std::uint64_t note;
};

std::shared_ptr<Parcel> Line::blank(std::size_t capacity) {
    blank_capacity_ = capacity;
    while (!spares_.empty()) {
        auto parcel = std::move(spares_.back());
        spares_.pop_back();
        if (parcel->capacity_ == capacity && parcel->loans_ == 0) {
            parcel->size_ = 0;
            parcel->tag = 0;
            return parcel;
        }
    }
    return std::make_shared<Parcel>(capacity);
}

void Line::post(std::shared_ptr<Parcel> parcel) {
    backlog_bytes_ += parcel->size();
    outbox_.push_back(std::move(parcel));
}

bool Line::transmit(const std::function<bool(std::size_t)>& admits) {
    if (!peer_.endpoint.empty() && !has_heard()) {
        spoke_at_ = Clock::now();
        return false;
    }
    const std::uint64_t sent_before = ever_sent_;
    while (has_unsent() && is_window_open()) {
        const auto& parcel = outbox_[next_ - far_taken_];
        if (admits && !admits(parcel->size())) {
            break;
        }
        send(parcel);
        flying_bytes_ += parcel->size();
        resent_ += next_ < ever_sent_ ? 1 : 0;
        ever_sent_ = std::max(ever_sent_, ++next_);
    }
    if (owes_pulse_ || until_pulse() <= Duration{}) {
        send(nullptr);
    }
    return ever_sent_ != sent_before;
}

void Line::send(const std::shared_ptr<Parcel>& parcel) {
    const Head head{.magic = line_magic,
                    .tag = parcel ? parcel->tag : std::uint16_t{},
                    .reserved = 0,
                    .session = session_,
                    .serial = ++serial_,
                    .number = next_,
                    .received = received_,
                    .taken = received_ - inbox_.size(),
                    .round = round_,
                    .round_with_gap = round_with_gap_,
                    .note = note_};
    spoke_at_ = Clock::now();
    owes_pulse_ = false;
    untold_bytes_ = untold_parcels_ = 0;
    // A message that the socket has no room for is lost like any other. It takes all the frames of one, or none.
    const auto put = [this](zmq::message_t frame, bool is_last) {
        const auto flags = zmq::send_flags::dontwait | (is_last ? zmq::send_flags::none : zmq::send_flags::sndmore);
        return despite_signals([&] { return peer_.socket.send(frame, flags); }).has_value();
    };
    if (!peer_.endpoint.empty() && !put(zmq::message_t{peer_.route}, false)) {
        return;
    }
    if (!put(zmq::message_t{&head, sizeof head}, !parcel) || !parcel) {
        return;
    }
    // ZeroMQ orders these two threads in a way that a race detector cannot see. This it can.
    static std::atomic<std::uint64_t> loans_made = 0;
    const auto end_loan = [](void* /*bytes*/, void* hint) {
        (void)loans_made.load();
        const std::unique_ptr<std::shared_ptr<Parcel>> lent{static_cast<std::shared_ptr<Parcel>*>(hint)};
        --(*lent)->loans_;
    };
    auto lent = std::make_unique<std::shared_ptr<Parcel>>(parcel);
    ++parcel->loans_;
    ++loans_made;
    put({parcel->bytes_.get(), parcel->size(), end_loan, lent.release()}, true);
}

bool Line::has_news() {
    return (despite_signals([&] { return peer_.socket.get(zmq::sockopt::events); }) & ZMQ_POLLIN) != 0;
}

bool Line::receive() {
    const auto now = Clock::now();
    quiet_for_ += std::min<Duration>(now - std::exchange(listened_at_, now), std::chrono::seconds{1});
    const std::uint64_t before = received_ + far_taken_;
    const std::size_t first = peer_.endpoint.empty() ? 0 : 1;
    for (std::size_t messages = 0; messages < 4 * most_parcels; ++messages) {
        std::array<zmq::message_t, 4> frames;  // The last takes all that are too many.
        std::size_t count = 0;
        for (bool more = true; more; ++count) {
            zmq::message_t& frame = frames.at(std::min(count, frames.size() - 1));
            if (!despite_signals([&] { return peer_.socket.recv(frame, zmq::recv_flags::dontwait); })) {
                return received_ + far_taken_ != before;
            }
            more = frame.more();
        }
        Head head{};
        if (count <= first || count > first + 2 || frames.at(first).size() != sizeof head) {
            continue;
        }
        std::memcpy(&head, frames.at(first).data(), sizeof head);
        if (hear(head, count == first + 2 ? &frames.at(first + 1) : nullptr) && first == 1 &&
            head.serial == far_serial_) {
            peer_.route = frames[0].to_string();
        }
    }
    return received_ + far_taken_ != before;
}

bool Line::hear(const Head& head, zmq::message_t* body) {
    const bool is_ours = head.session == session_ || session_ == 0;
    if (head.magic != line_magic || !is_ours || head.taken > head.received || head.received > ever_sent_) {
        return false;
    }
    session_ = head.session;
    quiet_for_ = {};
    owes_pulse_ = owes_pulse_ || !has_heard();
    if (head.serial > far_serial_) {
        far_serial_ = head.serial;
        far_note_ = head.note;
    }
    far_received_ = std::max(far_received_, head.received);
    if (head.round_with_gap == round_) {
        ++round_;
        go_to(far_received_);
    } else if (next_ < far_received_) {
        go_to(far_received_);
    }
    retire_until(head.taken);

    far_sent_ = std::max(far_sent_, head.number);
    if (head.number > received_ && head.round > round_with_gap_) {
        round_with_gap_ = head.round;
        owes_pulse_ = true;
    } else if (head.number == received_ && body != nullptr && inbox_.size() < most_parcels) {
        inbox_.push_back({std::move(*body), head.tag});
        ++received_;
    }
    return true;
}

void Line::go_to(std::uint64_t next) {
    next_ = next;
    flying_bytes_ = 0;
    for (std::size_t index = 0; index < next_ - far_taken_; ++index) {
        flying_bytes_ += outbox_[index]->size();
    }
}

void Line::retire_until(std::uint64_t taken) {
    for (; far_taken_ < taken; ++far_taken_) {
        backlog_bytes_ -= outbox_.front()->size();
        flying_bytes_ -= outbox_.front()->size();
        if (spares_.size() < most_parcels && outbox_.front()->capacity_ == blank_capacity_) {
            spares_.push_back(std::move(outbox_.front()));
        }
        outbox_.pop_front();
    }
}

void Line::pop() {
    untold_bytes_ += inbox_.front().bytes.size();
    inbox_.pop_front();
    // An answer to each parcel would cost about as much as the parcel.
    owes_pulse_ = owes_pulse_ || ++untold_parcels_ >= most_parcels / 4 || untold_bytes_ >= window_ / 4;
}

}  // namespace daqling
