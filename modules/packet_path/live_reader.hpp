#pragma once

#include <atomic>
#include <deque>

#include "modules/packet_path/device.hpp"
#include "modules/packet_path/frame_decoder.hpp"
#include "modules/packet_path/packet_path.hpp"

namespace daqling {

struct LiveSettings : ReaderSettings {
    Ports port;
    bool busy_poll = false;
    std::optional<Duration> max_quiet;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module.setting("port", &LiveSettings::port, "The UDP port to take.").required();
        ReaderSettings::describe(module);
        module.setting("busy_poll", &LiveSettings::busy_poll,
                       "Never sleep. Each worker then takes a whole core, so give it one with \"cpus\".");
        module.setting("max_quiet", &LiveSettings::max_quiet,
                       "For a beam in bursts: raise no alarm until no packet has come for this long. Without it, 3 s.");
    }
};

inline constexpr std::uint32_t max_workers = 256;

/// A reader of a device that cannot be made to wait. It goes on through a pause, and drops when its ring is full.
///
/// Its workers share one packet path and one ring, so the accounts are exact whichever queue a packet takes. They take
/// turns to judge their bursts and to reserve places, and at the same time copy, or run the modules in line.
class LiveReader : public Module {
public:
    static constexpr bool has_inputs = false;

    Progress step(Context& context) final;

protected:
    LiveReader(const LiveSettings& settings, Context& context, Device& device);

private:
    /// What one worker has to itself.
    struct alignas(128) Lane {
        Errands errands;
        Burst burst;
        std::unique_ptr<Receiver> receiver;
        Clock::time_point last_look;
        Duration listened{};
    };

    struct EndRun {
        void operator()(Device* device) const { device->end_run(); }
    };

    void discard_stale();
    void work(Lane& lane, const std::stop_token& stop);
    bool take_burst(Lane& lane);
    /// Within a turn.
    void judge(Lane& lane, Clock::time_point now, Errands* later);
    void count_drops();
    void finish();

    Context& context_;
    bool busy_poll_;
    Duration max_quiet_;
    PacketPath path_;
    FrameCounters frame_counters_;
    Counter wire_lost_;
    Counter card_dropped_;
    Counter card_errors_;
    Counter kernel_dropped_;
    Counter stale_;
    std::uint64_t other_drops_ = 0;
    std::uint64_t doubtful_drops_ = 0;
    std::unique_ptr<Device, EndRun> device_;
    std::deque<Lane> lanes_;
    /// Arrival times are the calendar's as of the start, but do not follow it when it is set.
    Duration epoch_ = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
    Clock::time_point last_heard_ = Clock::now();
    Clock::time_point next_count_;
    std::optional<Clock::time_point> stopping_since_;
    std::atomic<bool> ends_soon_ = false;
    Workers workers_;
};

}  // namespace daqling
