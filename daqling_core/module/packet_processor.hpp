#pragma once

#include <atomic>
#include <exception>
#include <memory>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// A processor that can have several workers, and can run in line: on its source's threads and receive buffers.
///
/// `process` runs on several threads at once, and must not use the context. All other calls exclude each other, and
/// may use context, counters and output. In line they can come while a worker is in `process`, and so can a command,
/// whose handler must take a `Workers::Turn`.
class PacketProcessor : public Module {
public:
    static constexpr bool can_run_in_line = true;

    /// How packets are dealt to workers. In line, each has what its source's worker receives.
    enum class Dealing : std::uint8_t { by_source, evenly };

    explicit PacketProcessor(Context& context, Dealing dealing = Dealing::by_source);
    ~PacketProcessor() override;

    /// As many as its plan has set; in line, as many as its source has.
    [[nodiscard]] std::size_t workers() const;

    /// Works on some data records, which are gone after the call. Calls for one worker never overlap.
    virtual void process(std::size_t worker, std::span<const Packet> packets) = 0;
    /// Follows each `process`, before that worker's next: writes and counts what it has found.
    virtual void deliver(std::size_t worker, Output& output) = 0;
    /// All that is earlier than `watermark` has been processed and delivered. Unless overridden, it is passed on.
    virtual void advance(Ticks watermark, Output& output) { output.watermark(watermark); }
    /// Called for each marker other than a watermark. Unless overridden, it is passed on.
    virtual void mark(const Packet& marker, Output& output) { output.write(marker.header, marker.payload); }
    /// For work that goes by the clock. It is called after each batch, and a few times a second without one.
    virtual Progress tick(Output& /*output*/) { return Progress::idle(); }
    /// Called once, when all inputs have ended and all is delivered.
    virtual void finish(Output& /*output*/) {}

    Progress step(Context& context) final;

private:
    friend class InLineLink;
    class RingFeed;

    Progress step_in_line();
    void take_in_line(std::size_t worker, std::span<const Packet> packets) noexcept;
    void note_congestion();

    Context& context_;
    std::unique_ptr<RingFeed> feed_;  ///< Null in line.

    // In line, within a turn:
    InLineLink* link_ = nullptr;
    std::exception_ptr failure_;
    std::atomic<bool> has_left_ = false;  ///< It has finished or failed, though its source may go on.
    bool was_moving_ = false;
};

}  // namespace daqling
