#include "daqling_core/topology/crossings.hpp"

#include <algorithm>
#include <unordered_map>

#include "daqling_core/module/selection.hpp"

namespace daqling {
namespace {

class Spreader {
public:
    Spreader(Plan& plan, const Hosts& hosts, const FarRings& rings)
        : plan_{plan},
          hosts_{hosts},
          rings_{rings},
          modules_{std::exchange(plan.modules, {})},
          readers_(modules_.size()),
          is_expendable_(hosts.entries.size(), true) {}

    void spread() {
        find_readers();
        std::vector<std::size_t> new_index;
        std::vector<std::size_t> link_ends;
        for (std::size_t index = 0; index < modules_.size(); ++index) {
            // Its own inputs have been settled with their producers, which come before it.
            const std::size_t producer = new_index.emplace_back(plan_.modules.size());
            PlannedModule& module = plan_.modules.emplace_back(std::move(modules_[index]));
            module.spec.readers.clear();
            module.spec.samplers.clear();
            for (const auto& [host, readers] : readers_[index]) {
                if (host == plan_.modules[producer].host) {
                    seat(readers, plan_.modules[producer].spec);
                } else {
                    add_crossing(producer, host, readers, rings_.at({index, host}));
                    link_ends.insert(link_ends.end(), {plan_.crossings.back().sender, plan_.crossings.back().receiver});
                }
            }
        }
        for (auto& group : plan_.start_order) {
            std::ranges::transform(group, group.begin(), [&](std::size_t index) { return new_index[index]; });
        }
        // All at once, as each end counts the time in which it does not hear the other.
        if (!link_ends.empty()) {
            plan_.start_order.insert(plan_.start_order.begin(), std::move(link_ends));
        }
        keep_hosts_in_use();
    }

private:
    struct Reader {
        PlannedModule* module;
        InputSpec* input;
    };
    using Readers = std::vector<Reader>;

    void find_readers() {
        std::unordered_map<std::string, std::size_t> indices;
        for (auto& module : modules_) {
            for (auto& input : module.spec.inputs) {
                readers_[indices.at(input.from)][module.host].push_back({&module, &input});
            }
            indices.emplace(module.spec.name, indices.size());
            is_expendable_[module.host] = is_expendable_[module.host] && module.on_failure == OnFailure::go_on;
        }
    }

    static void seat(const Readers& readers, ModuleSpec& writer) {
        for (const auto& [module, input] : readers) {
            if (input->cursor) {
                input->cursor = static_cast<std::uint32_t>(writer.readers.size());
            }
            (input->cursor ? writer.readers : writer.samplers).push_back(module->spec.name);
        }
    }

    /// Decisions go whole: they are small, and a ring of them must look the same on every host.
    static std::vector<InputSpec> takers_among(const Readers& readers) {
        std::vector<InputSpec> takers;
        for (const auto& [module, input] : readers) {
            if (input->stream.content == Content::decisions || Selection{*input}.is_whole()) {
                return {};
            }
            // A selection needs no more of the stream than this, and there may be one for each pair of hosts.
            InputSpec& taker = takers.emplace_back(*input);
            taker.stream = {.content = input->stream.content};
            if (input->share.rule == Share::Rule::by_source) {
                taker.stream.groups.push_back({.sources = input->stream.sources()});
            }
        }
        return takers;
    }

    /// A monitor wants what is new, and must not keep the run from ending.
    [[nodiscard]] std::uint64_t queue_for_samples(const HostEntry& far) const {
        const double in_a_moment = hosts_.bytes_per_second(far).value_or(1e12) / 4;
        return std::min(hosts_.queue_bytes(far), static_cast<std::uint64_t>(std::clamp(in_a_moment, 4096.0, 0x1p20)));
    }

    void add_crossing(std::size_t producer_index, std::size_t host, const Readers& readers, const RingSize& ring) {
        PlannedModule& producer = plan_.modules[producer_index];
        const HostEntry& near = hosts_.entries[producer.host];
        const HostEntry& far = hosts_.entries[host];
        PlannedModule sender = link_end(producer, producer.host, link_sender_type, "-to-" + far.name);
        PlannedModule receiver = link_end(producer, host, link_receiver_type, "-on-" + far.name);
        Stream stream = producer.spec.output.value_or(Stream{});
        stream.details = {};  // Its readers have their own copies of what the link has no use for.
        if (stream.content == Content::decisions) {
            stream.groups.clear();
        }
        receiver.spec.output = stream;
        receiver.spec.ring_bytes = ring.bytes;
        receiver.ring_advice = ring.advice;
        seat(readers, receiver.spec);

        InputSpec& input = sender.spec.inputs.emplace_back(
            InputSpec{.from = producer.spec.name, .stream = std::move(stream), .fed_live = producer.fed_live});
        input.cursor = receiver.spec.readers.empty() ? std::nullopt : std::optional{0U};
        seat({{&sender, &input}}, producer.spec);

        const auto goes_on = [](const Reader& reader) { return reader.module->on_failure == OnFailure::go_on; };
        LinkSettings settings{
            .far_end = sender.spec.name,
            .far_host = near.name,
            .listens = !far.is_implicit,
            .encrypts = hosts_.encrypts,
            .is_expendable = producer.on_failure == OnFailure::go_on || std::ranges::all_of(readers, goes_on),
            .queue_bytes = input.cursor ? hosts_.queue_bytes(far) : queue_for_samples(far),
            .bytes_per_second = hosts_.bytes_per_second(far)};
        receiver.spec.findings = settings.write();
        settings.far_end = receiver.spec.name;
        settings.far_host = far.name;
        settings.listens = !settings.listens;
        settings.takers = takers_among(readers);
        sender.spec.findings = settings.write();

        for (const auto& reader : readers) {
            reader.input->via = receiver.spec.name;
        }
        plan_.crossings.push_back(
            {producer_index, plan_.modules.size(), plan_.modules.size() + 1, settings.queue_bytes});
        plan_.modules.push_back(std::move(sender));
        plan_.modules.push_back(std::move(receiver));
    }

    /// No name of the user's has such an ending, and no process of theirs a dot.
    PlannedModule link_end(const PlannedModule& producer, std::size_t host, const char* type,
                           const std::string& ending) {
        const auto [process, is_new] = link_processes_.emplace(host, plan_.processes.size());
        if (is_new) {
            plan_.processes.push_back("links." + hosts_.entries[host].name);
        }
        return {.spec = {.name = producer.spec.name + ending, .type = type, .plot_points = 0},
                .process = process->second,
                .fed_live = producer.fed_live,
                .on_failure = is_expendable_[host] ? OnFailure::go_on : OnFailure::stop,
                .host = host};
    }

    void keep_hosts_in_use() {
        std::map<std::size_t, std::size_t> new_index;
        for (const auto& module : plan_.modules) {
            new_index.emplace(module.host, 0);
        }
        for (auto& [old, index] : new_index) {
            index = plan_.hosts.size();
            plan_.hosts.push_back(hosts_.entries[old]);
        }
        for (auto& module : plan_.modules) {
            module.host = new_index[module.host];
        }
        if (plan_.hosts.size() == 1 && plan_.hosts.front().is_implicit) {
            plan_.hosts.clear();
        }
    }

    Plan& plan_;
    const Hosts& hosts_;
    const FarRings& rings_;
    std::vector<PlannedModule> modules_;                   ///< Each is moved into the plan in its turn.
    std::vector<std::map<std::size_t, Readers>> readers_;  ///< Of each module, by host.
    std::vector<bool> is_expendable_;                      ///< Of each host: the run goes on without it.
    std::map<std::size_t, std::size_t> link_processes_;
};

}  // namespace

void spread_over_hosts(Plan& plan, const Hosts& hosts, const FarRings& rings) {
    plan.encrypts = hosts.encrypts;
    plan.ports = hosts.ports;
    Spreader{plan, hosts, rings}.spread();
}

}  // namespace daqling
