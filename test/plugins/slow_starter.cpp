#include <thread>

#include "daqling_core/module/module.hpp"

namespace daqling {
namespace {

/// Takes a second to start, as a device that ramps up does, and then passes records on.
class SlowStarter : public Processor {
public:
    struct Settings {};

    static void describe(Description<Settings>& module) { module.summary("Takes a second to start."); }

    SlowStarter(const Settings& /*settings*/, Context& /*context*/) {
        std::this_thread::sleep_for(std::chrono::seconds{1});
    }

    void process(const Record& record, Output& output) override { output.write(record); }
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::SlowStarter, "slow_starter")
