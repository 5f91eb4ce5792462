#include <iostream>
#include <thread>

#include "daqling_core/embedding/system.hpp"

/// A type of the application's own, which works on the application's data.
class Tally : public daqling::Sink {
public:
    struct Settings {};
    static void describe(daqling::Description<Settings>& /*module*/) {}

    Tally(const Settings& /*settings*/, daqling::Context& /*context*/, std::uint64_t& count) : count_{count} {}
    void consume(const daqling::Record& /*record*/) override { ++count_; }

private:
    std::uint64_t& count_;
};

int main() try {
    std::uint64_t tally = 0;
    daqling::SystemOptions options{.output = "runs"};
    options.modules.add<Tally>("tally", std::ref(tally));
    const char* topology = R"({"plugins": ["build/modules"], "modules": {
        "boards":  {"type": "inlet", "settings": {"sources": 2}},
        "builder": {"type": "event_builder", "inputs": ["boards"], "settings": {"match": "sequence"}},
        "events":  {"type": "outlet", "inputs": ["builder"]},
        "disk":    {"type": "recorder", "inputs": ["builder"]},
        "some":    {"type": "thinner", "inputs": ["boards"]},
        "tally":   {"type": "tally", "inputs": ["some"]}}})";
    auto system = daqling::System::from_text(topology, options);
    system.start();

    const std::jthread readout{[inlet = system.inlet("boards")] {
        for (std::uint32_t value = 0; value < 2000; ++value) {
            if (!inlet.push({.source = value % 2}, daqling::bytes_of(value))) {
                return;  // The run has ended.
            }
        }
        inlet.close();
    }};
    std::uint64_t complete = 0;
    auto outlet = system.outlet("events");
    while (const auto event = outlet.next_event()) {
        complete += event->complete ? 1 : 0;
    }
    const daqling::Value report = system.wait();
    std::cout << report.at("status").as_text() << ": " << complete << " events, " << tally << " tallied\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
