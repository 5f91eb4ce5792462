#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daqling_core/config/value.hpp"
#include "daqling_core/module/spec.hpp"

namespace daqling {

/// What a module's static `plan` works with, before anything runs: it sees its inputs' descriptions, describes its
/// output, and says what it needs. To refuse a topology, it throws `Invalid` or calls `refuse`.
class Planner {
public:
    /// A request that the ring of an input be at least this large.
    struct Demand {
        std::size_t input = 0;
        std::uint64_t bytes = 0;
        std::string advice;  ///< What the user can do if that is too much.
    };

    /// `given` is the module's settings as the user wrote them.
    Planner(ModuleSpec& spec, const Value& given) : spec_{spec}, given_{given} {}

    [[nodiscard]] const std::string& name() const { return spec_.name; }
    [[nodiscard]] std::span<const InputSpec> inputs() const { return spec_.inputs; }
    /// The indices of the inputs that carry `content`.
    [[nodiscard]] std::vector<std::size_t> inputs_with(Content content) const;
    /// The one input that carries `content`. Refuses none, and several.
    [[nodiscard]] const InputSpec& only_input_with(Content content) const;
    /// The inputs that carry `content`, described as one stream. Refuses them if their clocks differ.
    [[nodiscard]] Stream merged(Content content) const;
    /// The same for the inputs with these indices, which are at least one. It has the content of the first.
    [[nodiscard]] Stream merged(const std::vector<std::size_t>& inputs) const;
    /// The same for all inputs. Refuses them if they carry different things.
    [[nodiscard]] Stream merged() const;
    /// Refuses inputs whose packets are not of the format with this name.
    void require_format(std::string_view name) const;
    /// Refuses inputs with `content` that have a source in common, unless they are the events or answers of one farm.
    void require_distinct_sources(Content content) const;

    /// Without this call, the output is described as `merged()`.
    void set_output(Stream stream) { spec_.output = std::move(stream); }
    /// For a source that ends by itself.
    void set_finite() { spec_.finite = true; }
    /// For a reader of the network. It starts before other sources, and stops after all that it does not feed.
    void set_listening() { spec_.listens = true; }
    /// For a sender to the network. At a stop, readers that do not feed it go on until it has finished.
    void set_sending() { spec_.sends = true; }
    /// Has each replica of the module shown all of its inputs, so that it finds its share by itself.
    void share_by_itself() { spec_.shares_by_itself = true; }
    /// Has each replica shown all of the inputs that carry `content`. The other inputs are still shared.
    void show_every_replica(Content content) {
        for (const auto index : inputs_with(content)) {
            spec_.inputs[index].to_every_replica = true;
        }
    }
    /// Refuses more than one replica.
    void forbid_replicas(std::string_view reason) const {
        if (spec_.replica.count > 1) {
            refuse("", R"(cannot have "replicas": {})", reason);
        }
    }
    /// For a module that has `Workers`, or is a `PacketProcessor`. One that runs in line has its producer's instead.
    void set_workers(std::uint32_t count) { spec_.workers = spec_.is_in_line() ? 1 : count; }
    /// Makes room for this many more points in its plots.
    void reserve_plot_points(std::uint32_t points) { spec_.plot_points += points; }
    /// Has the module placed near a network card: an interface's name, a PCI address, or an IP address of the host.
    void use_card(std::string card) { spec_.card = std::move(card); }
    /// For a module that relies on the order of data time.
    void match_by_time() { spec_.matched_by_time = true; }
    /// For one that needs its sources' sequences to keep in step.
    void match_by_sequence() { spec_.matched_by_sequence = true; }
    /// Exempts an input from that, so that its reader keeps no packet back until the next one vouches for its time.
    void take_in_any_order(std::size_t input) { spec_.inputs.at(input).in_any_order = true; }
    /// Leaves something that was costly to find for `Context::findings`.
    void set_findings(Value findings) { spec_.findings = std::move(findings); }

    /// Says that the module may hold back this much data time of an input of fragments or hits.
    void hold(std::size_t input, Ticks ticks, std::string advice);
    void demand(Demand demand) { demands_.push_back(std::move(demand)); }
    [[nodiscard]] const std::vector<Demand>& demands() const { return demands_; }

    /// Throws `Invalid`, at the place of `setting`. The message continues `module "name"`.
    template <typename... Args>
    [[noreturn]] void refuse(std::string_view setting, fmt::format_string<Args...> format, Args&&... args) const {
        const Value* value = given_.find(setting);
        throw Invalid{value != nullptr ? value->place : given_.place, format, std::forward<Args>(args)...};
    }

private:
    ModuleSpec& spec_;
    const Value& given_;
    std::vector<Demand> demands_;
};

/// The most that a source may write without a watermark, beyond one record for each of its sources.
inline constexpr std::uint64_t bytes_between_watermarks = 64U << 10U;

}  // namespace daqling
