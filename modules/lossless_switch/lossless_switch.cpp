#include <set>

#include "daqling_core/platform/file.hpp"
#include "modules/dpdk_port/environment.hpp"
#include "modules/lossless_switch/forwarder.hpp"
#include "modules/lossless_switch/switch_counters.hpp"

namespace daqling {
namespace {

using std::chrono::milliseconds;

constexpr Duration counting_period = milliseconds{100};
constexpr Duration quiet_before_end = milliseconds{500};
constexpr Duration longest_wait_for_quiet = milliseconds{2000};
/// More than ARP's patience.
constexpr Duration longest_drain = milliseconds{4000};

/// Routes other programs' IPv4 between DPDK ports, with a deep queue for each destination.
class LosslessSwitch : public Module {
public:
    static constexpr bool has_inputs = false;
    static constexpr bool has_output = false;

    using Settings = SwitchSettings;
    using Resource = Forwarder;
    struct NoArguments {};

    static void describe(Description<Settings>& module) {
        module.summary("Routes other programs' IPv4 between DPDK ports, with a deep queue for each destination.");
        module
            .setting("ports", &Settings::ports,
                     R"(Devices, and its own address on each: [{"device": "0000:3b:00.0", "address": "10.0.1.1/24"}].)")
            .required();
        module.setting("routes", &Settings::routes,
                       R"(For networks beyond those of its ports: such as {"10.1.0.0/16": "10.0.1.2"}.)");
        module.setting("neighbours", &Settings::neighbours,
                       R"(Hosts that ARP is not asked for: such as {"10.0.1.2": "02:00:5e:10:00:01"}.)");
        module.setting("destinations", &Settings::destinations,
                       R"(Queues that are bound for good: such as {"10.0.1.2": {"rate": "1 Gb/s", "depth": 4096}}.)");
        module.setting("spare_queues", &Settings::spare_queues, "Further queues, each bound while data flow to a host.")
            .at_most(65536);
        module.setting("depth", &Settings::depth, "The packets that a queue holds.")
            .at_least(1)
            .at_most(Settings::deepest);
        module.setting("rate", &Settings::rate, "The most that a queue sends, as a cable counts bits.");
        module.setting("rate_burst", &Settings::rate_burst, "What a queue may send at once, after a rest.")
            .at_least(1024)
            .at_most(1U << 30U);
        module.setting("release_after", &Settings::release_after, "How long a spare queue stays bound while empty.")
            .at_most(1e6);
        module.setting("data_size", &Settings::data_size, "A packet with less payload is control traffic.");
        module
            .setting("control_ports", &Settings::control_ports, "TCP and UDP ports whose packets are control traffic.")
            .at_least(1);
        module.setting("receive_workers", &Settings::receive_workers, "Threads, which share out the devices' queues.")
            .at_least(1)
            .at_most(128);
        module
            .setting("transmit_workers", &Settings::transmit_workers,
                     "Threads, which share out the ports. With 0, those that receive send too.")
            .at_most(Settings::most_ports);
        module.setting("idle_sleep", &Settings::idle_sleep, "How long a worker sleeps when it has received nothing.")
            .at_most(0.1);
        module.setting("busy_poll", &Settings::busy_poll, "Never sleep in a run. For cores of its own.");
        DpdkSettings::describe_tuning(module);
        module.command("queues", &LosslessSwitch::list_queues, "Lists every queue with its counts, as CSV.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        planner.forbid_replicas("a device has one owner");
        settings.check(planner);
        check_devices(settings, planner);
        if (settings.transmit_workers > settings.ports.size()) {
            planner.refuse("transmit_workers", R"(has more "transmit_workers" than "ports")");
        }
        if (settings.receive_workers > settings.ports.size() * settings.queues) {
            planner.refuse("receive_workers", R"(has more "receive_workers" than its ports have "queues" together)");
        }
        const DpdkSettings first = settings.device_of(settings.ports.front());
        if (constexpr std::uint64_t most_buffers = 1U << 30U; first.all_buffers() > most_buffers) {
            planner.refuse("depth", R"(would need {} for its queues. Lower "depth" or "spare_queues")",
                           Size{first.needed_bytes()}.text());
        }
        first.plan_device(planner);
        // It is not `set_listening`: the system's own readers must go on until its queues have been emptied.
        planner.set_workers(settings.receive_workers + settings.transmit_workers);
    }

    LosslessSwitch(const Settings& settings, Context& context)
        : settings_{settings},
          context_{context},
          forwarder_{&context.resource<Resource>(), [](Forwarder* forwarder) { forwarder->end_run(); }},
          counters_{context},
          workers_{context} {
        forwarder_->begin_run();
        forwarder_->keep_in_touch();
        forwarder_->fabric().reset_accounts();
        if (const auto lost = losses_in(forwarder_->take_tally(), forwarder_->take_drops()); lost > 0) {
            context.report(Effect::none, fmt::format("lost {} packets before the run, which are not in it", lost));
        }
        for (std::size_t port = 0; port < settings.ports.size() && settings.queues > 1; ++port) {
            context.report(Effect::none,
                           fmt::format("reads {} {}", forwarder_->device(port).name(), forwarder_->steering()[port]));
        }
        context.log().info("forwards {} huge pages", dpdk::uses_huge_pages() ? "with" : "without");
        count();
        workers_.start([this](std::size_t index, const std::stop_token& stop) { forwarder_->work(index, stop); });
    }

    Progress step(Context& context) override {
        workers_.check();
        forwarder_->keep_in_touch();
        count();
        if (!context.stopping()) {
            return Progress::idle(counting_period);
        }
        // What comes after the end is left to the time between the runs, so that steady traffic cannot hold it up.
        const auto now = Clock::now();
        stopping_since_ = stopping_since_.value_or(now);
        const Duration waited = now - *stopping_since_;
        if (!end_ &&
            (std::min(waited, forwarder_->quiet_for()) >= quiet_before_end || waited > longest_wait_for_quiet)) {
            end_ = now;
        }
        if (!end_ || (forwarder_->fabric().holds_any_from(*end_) && now < *end_ + longest_drain)) {
            // Every other step counts as progress, so that the controller waits. The wait has an end of its own.
            return ++steps_of_stop_ % 2 == 0 ? Progress::busy() : Progress::idle(milliseconds{10});
        }
        finish(*end_);
        return Progress::done();
    }

private:
    static void check_devices(const Settings& settings, const Planner& planner) {
        std::set<std::string> names;
        std::set<std::string> interfaces;
        for (const auto& port : settings.ports) {
            const DpdkSettings own = settings.device_of(port);
            own.check_device(planner, "ports");
            if (!names.insert(own.device_name()).second) {
                planner.refuse("ports",
                               R"(has two "ports" on {}. Virtual devices need a number each, as in net_memif1)",
                               Value{own.device_name()}.brief());
            }
            if (const auto name = own.argument("iface"); !name.empty() && !interfaces.insert(name).second) {
                planner.refuse("ports", R"(has two "ports" on the interface {})", Value{name}.brief());
            }
        }
    }

    std::string list_queues(const NoArguments& /*arguments*/) { return table_of(forwarder_->fabric().accounts()); }

    void count() {
        const Workers::Turn turn{context_};
        counters_.add(forwarder_->take_tally(), forwarder_->take_drops());
        counters_.show(forwarder_->fabric().accounts());
        const auto lock = dpdk::lock_control();
        for (std::size_t port = 0; port < settings_.ports.size(); ++port) {
            const DpdkPort& device = forwarder_->device(port);
            const std::string alarm = "no link " + device.name();
            // A memif has a link only while its other end is there.
            if (device.driver() == "net_memif" || device.link_is_up()) {
                context_.clear_alarm(alarm);
            } else {
                context_.raise_alarm(alarm, fmt::format("{}, its port to {}, has no link", device.name(),
                                                        settings_.ports[port].address.network().text()));
            }
        }
    }

    void finish(Clock::time_point end) {
        workers_.finish();
        forwarder_->discard(end);
        count();
        const auto queues = forwarder_->fabric().accounts();
        counters_.report(queues);
        replace_file(context_.run().folder / (context_.name() + ".queues.csv"), table_of(queues) + "\n");
    }

    const Settings& settings_;
    Context& context_;
    /// Gives the work back, however the run ends.
    std::unique_ptr<Forwarder, void (*)(Forwarder*)> forwarder_;
    SwitchCounters counters_;
    std::optional<Clock::time_point> stopping_since_;
    std::optional<Clock::time_point> end_;
    std::uint64_t steps_of_stop_ = 0;
    Workers workers_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::LosslessSwitch, "lossless_switch")
