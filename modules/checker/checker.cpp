#include <algorithm>

#include "daqling_core/module/module.hpp"
#include "modules/counter_packets/counter_packet.hpp"

namespace daqling {
namespace {

/// Compares each `counter` packet with what its own counter and source say that it must hold.
class Checker : public Sink {
public:
    struct Settings {};

    static void describe(Description<Settings>& module) {
        module.summary("Verifies the pattern of counter packets, for link tests.");
        module.accepts({Content::fragments});
    }

    static void plan(const Settings& /*settings*/, Planner& planner) { planner.require_format("counter"); }

    Checker(const Settings& /*settings*/, Context& context)
        : context_{context},
          corrupt_{context.loss_counter("corrupt", "packets do not hold the pattern of their counter")},
          rate_{context.counter("bits_per_second")} {}

    void consume(const Record& packet) override {
        measure(packet.size);
        const auto header = packet.as<CounterHeader>();
        expected_.resize(std::max<std::size_t>(packet.size, sizeof header));
        write_counter_packet(expected_, header.source, header.counter_low, header.nanoseconds);
        if (packet.size != expected_.size() ||
            std::memcmp(packet.payload().data(), expected_.data(), packet.size) != 0) {
            ++corrupt_;
            context_.log().warning("packet {} of source {} is wrong from byte {}", packet.sequence, packet.source,
                                   std::ranges::mismatch(expected_, packet.payload()).in1 - expected_.begin());
        }
    }

private:
    /// Reading the clock costs more than checking a small packet.
    static constexpr std::uint64_t bytes_between_looks = 16U << 10U;

    /// The first packet only starts the clock, so that neither the start nor the stop of the run is in the rate.
    void measure(std::uint32_t size) {
        if (!first_) {
            first_ = context_.elapsed();
            return;
        }
        bytes_ += size;
        if (bytes_ >= next_look_) {
            next_look_ = bytes_ + bytes_between_looks;
            const double seconds = to_seconds(context_.elapsed() - *first_);
            rate_.set(seconds > 0 ? static_cast<std::uint64_t>(8 * static_cast<double>(bytes_) / seconds) : 0);
        }
    }

    Context& context_;
    Counter corrupt_;
    Counter rate_;
    std::optional<Duration> first_;
    std::uint64_t bytes_ = 0;
    std::uint64_t next_look_ = 0;
    std::vector<std::byte> expected_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Checker, "checker")
