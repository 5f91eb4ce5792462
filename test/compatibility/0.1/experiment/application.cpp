// An embedded system with a module of each base that the plug-ins do not have, and a plug-in on the test bench.

#include <iostream>

#include "daqling_core/embedding/system.hpp"
#include "daqling_core/module/event_filter.hpp"
#include "daqling_core/module/packet_processor.hpp"
#include "daqling_core/module/test_bench.hpp"

struct NoSettings {};

/// Gives the numbers from 0 to 5.
class Numbers : public daqling::Source {
public:
    using Settings = NoSettings;
    static void describe(daqling::Description<Settings>& /*module*/) {}
    static void plan(const Settings& /*settings*/, daqling::Planner& planner) {
        planner.set_output({.groups = {{.sources = {7}}}, .max_payload = 4});
        planner.set_finite();
    }

    Numbers(const Settings& /*settings*/, daqling::Context& context) : account_{context.add_source(7)} {}

    daqling::Progress generate(daqling::Output& output) override {
        for (std::uint32_t number = 0; number < 6; ++number) {
            output.write({.source = 7, .sequence = number, .timestamp = number}, daqling::bytes_of(number));
            ++account_.received;
        }
        output.watermark(6);
        return daqling::Progress::done();
    }

private:
    daqling::SourceCounters account_;
};

/// Passes packets on, by way of two workers.
class Copier : public daqling::PacketProcessor {
public:
    using Settings = NoSettings;
    static void describe(daqling::Description<Settings>& /*module*/) {}
    static void plan(const Settings& /*settings*/, daqling::Planner& planner) { planner.set_workers(2); }

    Copier(const Settings& /*settings*/, daqling::Context& context) : PacketProcessor{context}, found_(workers()) {}

    void process(std::size_t worker, std::span<const daqling::Packet> packets) override {
        for (const auto& packet : packets) {
            found_[worker].push_back({packet.header, {packet.payload.begin(), packet.payload.end()}});
        }
    }

    void deliver(std::size_t worker, daqling::Output& output) override {
        for (const auto& [header, payload] : std::exchange(found_[worker], {})) {
            output.write(header, payload);
        }
    }

private:
    std::vector<std::vector<std::pair<daqling::Header, std::vector<std::byte>>>> found_;
};

/// Reads its input by itself, and passes all of it on.
class Relay : public daqling::Module {
public:
    using Settings = NoSettings;
    static void describe(daqling::Description<Settings>& /*module*/) {}

    Relay(const Settings& /*settings*/, daqling::Context& /*context*/) {}

    daqling::Progress step(daqling::Context& context) override {
        daqling::Input& input = context.inputs().front();
        while (const daqling::Record* record = input.peek()) {
            input.hold_from(input.position());
            input.pop(*record);
            context.output().write(*record);
        }
        input.hold_from({});
        return input.ended() ? daqling::Progress::done() : daqling::Progress::idle();
    }
};

/// Adds up into the application's own variable.
class Sum : public daqling::Sink {
public:
    using Settings = NoSettings;
    static void describe(daqling::Description<Settings>& /*module*/) {}

    Sum(const Settings& /*settings*/, daqling::Context& /*context*/, std::uint64_t& sum) : sum_{sum} {}
    void consume(const daqling::Record& record) override { sum_ += record.as<std::uint32_t>(); }
    void finish() override { sum_ += 1000; }

private:
    std::uint64_t& sum_;
};

/// Keeps the whole events of even number.
class Even : public daqling::EventFilter {
public:
    using Settings = NoSettings;
    static void describe(daqling::Description<Settings>& module) { module.accepts({daqling::Content::events}); }

    Even(const Settings& /*settings*/, daqling::Context& context) : EventFilter{context} {}

    bool accept(const daqling::EventView& event) override {
        const bool is_whole = event.is_complete() && !event.is_cut() && event.missing().empty();
        return is_whole && event.number() % 2 == 0 && event.fragments().size() == 2 &&
               event.window().begin <= event.timestamp();
    }
};

void run_a_system(const char* output) {
    std::uint64_t sum = 0;
    daqling::SystemOptions options{.output = output, .overrides = {"builder.match=sequence"}};
    options.patience = std::chrono::minutes{2};
    options.modules.add<Numbers>("numbers");
    options.modules.add<Copier>("copier");
    options.modules.add<Relay>("relay");
    options.modules.add<Sum>("sum", std::ref(sum));
    options.modules.add<Even>("even");
    auto system = daqling::System::from_text(R"({"modules": {
        "numbers": {"type": "numbers"},
        "copier":  {"type": "copier", "inputs": ["numbers"]},
        "relay":   {"type": "relay", "inputs": ["copier"]},
        "sum":     {"type": "sum", "inputs": ["relay"]},
        "pushed":  {"type": "inlet"},
        "builder": {"type": "event_builder", "inputs": ["relay", "pushed"]},
        "even":    {"type": "even", "inputs": ["builder"]},
        "events":  {"type": "outlet", "inputs": ["even"]}}})",
                                             options);
    system.start();
    const auto inlet = system.inlet("pushed");
    for (std::uint32_t value = 0; value < 6; ++value) {
        if (!inlet.push({.timestamp = value}, daqling::bytes_of(value))) {
            throw daqling::Error{"the inlet has refused {}", value};
        }
    }
    inlet.close();
    auto outlet = system.outlet("events");
    while (const auto event = outlet.next_event()) {
        std::cout << "event " << event->number << " has " << event->fragments.size() << '\n';
    }
    const daqling::Value report = system.wait();
    std::cout << report.at("status").as_text() << ", sum " << sum << '\n';
}

void use_the_bench() {
    daqling::Registry registry;
    registry.add_folder("build/more");
    daqling::TestBench bench{registry.at("gain"), R"({"factor": 2})", {{.max_payload = 2}}};
    const std::uint16_t value = 10;
    bench.input().write({}, daqling::bytes_of(value));
    bench.run();
    std::cout << bench.send("tune", R"({"factor": 3})") << '\n';
    bench.advance_clock(std::chrono::seconds{1});
    bench.input().write({}, daqling::bytes_of(value));
    bench.finish();
    for (const auto& record : bench.records(daqling::Kind::fragment)) {
        std::cout << record.items<std::uint16_t>().at(0) << '\n';
    }
}

int main(int argc, char** argv) try {
    run_a_system(argc > 1 ? argv[1] : "runs");
    use_the_bench();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
