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
        : log_{context.log()},
          corrupt_{context.loss_counter("corrupt", "packets do not hold the pattern of their counter")} {}

    void consume(const Record& packet) override {
        const auto header = packet.as<CounterHeader>();
        expected_.resize(std::max<std::size_t>(packet.size, sizeof header));
        write_counter_packet(expected_, header.source, header.counter_low, header.nanoseconds);
        if (packet.size != expected_.size() ||
            std::memcmp(packet.payload().data(), expected_.data(), packet.size) != 0) {
            ++corrupt_;
            log_.warning("packet {} of source {} is wrong from byte {}", packet.sequence, packet.source,
                         std::ranges::mismatch(expected_, packet.payload()).in1 - expected_.begin());
        }
    }

private:
    Log& log_;
    Counter corrupt_;
    std::vector<std::byte> expected_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Checker, "checker")
