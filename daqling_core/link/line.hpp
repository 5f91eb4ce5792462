#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "daqling_core/link/exchange.hpp"
#include "daqling_core/link/parcel.hpp"
#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// Carries parcels both ways over a socket: each once, in order, and only as many as the far end has room for,
/// however often the connection breaks. It never waits, and is for one thread.
///
/// Parcels are numbered, and kept until the far end has taken them. Every message tells how many its sender has sent,
/// so a loss shows with the next one, at the latest with a *pulse*. Then all from the first lost one are sent again.
class Line {
public:
    static constexpr Duration pulse_period = std::chrono::milliseconds{200};
    /// After this long without a word, the far end is said to be away.
    static constexpr Duration quiet_of_an_absence = std::chrono::milliseconds{1500};
    /// It is not given up sooner, whatever the patience. TCP needs about this long to get over a short outage.
    static constexpr Duration least_quiet_of_a_loss = std::chrono::seconds{3};
    /// The most parcels that are under way, or wait at the far end.
    static constexpr std::size_t most_parcels = 64;

    struct Arrival {
        zmq::message_t bytes;
        std::uint16_t tag = 0;
    };

    /// Both ends have the same `session` and `window`, and ignore other sessions. An end with session 0 joins the
    /// first that begins. No more is sent while `window` bytes have not been taken.
    Line(PeerSocket& peer, std::uint64_t session, std::size_t window)
        : peer_{peer}, session_{session}, window_{window} {}

    /// An empty parcel, if possible one that has been used before.
    [[nodiscard]] std::shared_ptr<Parcel> blank(std::size_t capacity);
    void post(std::shared_ptr<Parcel> parcel);
    /// Sends the parcels that the window allows and whose size `admits`, or else a pulse if one is due. Returns whether
    /// any went for the first time.
    bool transmit(const std::function<bool(std::size_t)>& admits = {});

    /// Reads the socket. Returns whether a parcel has come, or the far end has taken one.
    bool receive();
    [[nodiscard]] const Arrival* front() const { return inbox_.empty() ? nullptr : &inbox_.front(); }
    void pop();
    /// Has the next `transmit` tell the far end what has been taken, even if that is little.
    void acknowledge() { owes_pulse_ = true; }
    /// Whether the socket has messages. If not, its descriptor will show when it may have.
    [[nodiscard]] bool has_news();

    /// A number for the far end, of which only the latest counts.
    void set_note(std::uint64_t note) { owes_pulse_ = std::exchange(note_, note) != note || owes_pulse_; }
    [[nodiscard]] std::uint64_t far_note() const { return far_note_; }

    /// Of the parcels that are posted and not taken.
    [[nodiscard]] std::size_t backlog() const { return outbox_.size(); }
    [[nodiscard]] std::size_t backlog_bytes() const { return backlog_bytes_; }
    [[nodiscard]] bool has_unsent() const { return next_ < far_taken_ + outbox_.size(); }
    [[nodiscard]] bool is_window_open() const { return next_ - far_taken_ < most_parcels && flying_bytes_ < window_; }
    /// Whether the far end has confirmed all that was sent.
    [[nodiscard]] bool is_level() const { return far_received_ >= next_; }
    /// Whether parcels of the far end are known to be lost, and to come again.
    [[nodiscard]] bool has_gap() const { return far_sent_ > received_; }
    [[nodiscard]] bool has_heard() const { return far_serial_ > 0; }
    /// As of the last `receive`, and without the time in which this end stood still.
    [[nodiscard]] Duration quiet_for() const { return quiet_for_; }
    [[nodiscard]] Duration until_pulse() const { return spoke_at_ + pulse_period - Clock::now(); }
    /// Parcels that were sent more than once.
    [[nodiscard]] std::uint64_t resent() const { return resent_; }

private:
    struct Head;

    void send(const std::shared_ptr<Parcel>& parcel);
    /// Returns whether it is of this line.
    bool hear(const Head& head, zmq::message_t* body);
    void retire_until(std::uint64_t taken);
    void go_to(std::uint64_t next);

    PeerSocket& peer_;
    std::uint64_t session_;
    std::size_t window_;
    std::uint64_t serial_ = 0;
    Clock::time_point spoke_at_;
    bool owes_pulse_ = false;
    std::uint64_t note_ = 0;

    std::deque<std::shared_ptr<Parcel>> outbox_;  ///< From number `far_taken_` on.
    std::vector<std::shared_ptr<Parcel>> spares_;
    std::size_t blank_capacity_ = 0;  ///< The last that was asked for. Only such are kept as spares.
    std::size_t backlog_bytes_ = 0;
    std::size_t flying_bytes_ = 0;  ///< Of those before `next_`.
    std::uint64_t next_ = 0;
    std::uint64_t ever_sent_ = 0;
    std::uint64_t far_received_ = 0;
    std::uint64_t far_taken_ = 0;
    std::uint32_t round_ = 1;  ///< Grows each time that it goes back, so that one loss is mended once.
    std::uint64_t resent_ = 0;

    std::deque<Arrival> inbox_;
    std::uint64_t received_ = 0;
    std::uint64_t far_sent_ = 0;
    std::uint32_t round_with_gap_ = 0;
    std::size_t untold_bytes_ = 0;  ///< Taken since it last spoke.
    std::size_t untold_parcels_ = 0;
    std::uint64_t far_serial_ = 0;
    std::uint64_t far_note_ = 0;
    Clock::time_point listened_at_ = Clock::now();
    Duration quiet_for_{};
};

}  // namespace daqling
