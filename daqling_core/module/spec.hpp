#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/config/value.hpp"
#include "daqling_core/module/plot.hpp"
#include "daqling_core/module/stream.hpp"

namespace daqling {

/// Which of a module's copies one is.
struct Replica {
    std::uint32_t index = 0;
    std::uint32_t count = 1;

    [[nodiscard]] bool takes(std::uint64_t number) const { return count == 1 || number % count == index; }
    /// For a source that is not known before the run. The golden ratio spreads ids of any stride.
    [[nodiscard]] bool takes_learned(SourceId source) const {
        return (std::uint64_t{source * 0x9E3779B9U} * count) >> 32U == index;
    }
};

/// How the replicas that read one ring divide it.
struct Share {
    enum class Rule : std::uint8_t { all, by_number, by_source };

    Rule rule = Rule::all;
    /// Its place among those replicas.
    Replica part;
    /// By source: the known sources that the others take, in order.
    std::vector<SourceId> others;
};

struct InputSpec {
    std::string from;
    /// For a replica that shares by source, and where sources of events are picked, it has only the module's sources.
    Stream stream;
    /// Its cursor in the ring. Without one, the input samples.
    std::optional<std::uint32_t> cursor;
    /// The only sources that the module is shown, in order. Empty means all.
    std::vector<SourceId> sources;
    /// Its data come from the network, so a long quiet may mean that a detector has stopped.
    bool fed_live = false;
    /// The user's name of the producer, if that is one of several replicas that have the same sources and divide the
    /// numbers. Empty for replicas that divide the sources: those are read as any other modules are.
    std::string replica_of;
    /// Each replica of the module needs all of it.
    bool to_every_replica = false;
    Share share;
    /// If the module runs in line: how many of the producer's workers hand it packets. Else 0.
    std::uint32_t in_line_workers = 0;
    /// Only for the plan: the module needs no order of time from this input.
    bool in_any_order = false;
    /// If `from` is on another host: the receiver that brings its records to this one.
    std::string via;

    /// The module whose ring it reads.
    [[nodiscard]] const std::string& writer() const { return via.empty() ? from : via; }

    static InputSpec read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// The types of the two ends of a link between hosts, which only the plan can make.
inline constexpr const char* link_sender_type = "link-sender";
inline constexpr const char* link_receiver_type = "link-receiver";

/// One module as planned: all that a node needs to host it.
struct ModuleSpec {
    std::string name;
    std::string type;
    Value settings = Value::object();
    Replica replica;
    /// As a replica it is shown all of its inputs, and finds its share by itself.
    bool shares_by_itself = false;
    std::vector<std::uint32_t> cpus;
    /// How many threads it keeps busy.
    std::uint32_t workers = 1;
    /// The network card that it uses: an interface's name, a PCI address, or an IP address of the host. May be empty.
    std::string card;
    /// Where its ring, and the memory of its `Resource`, go.
    std::optional<std::uint32_t> numa_node;
    std::vector<InputSpec> inputs;

    std::optional<Stream> output;
    std::uint64_t ring_bytes = 0;
    /// The module behind each cursor of its ring, and those that sample it.
    std::vector<std::string> readers;
    std::vector<std::string> samplers;

    /// It ends by itself.
    bool finite = false;
    /// It takes data from the network, where another module of the system may be the sender.
    bool listens = false;
    /// Only for the plan: it sends its inputs to the network, where another module of the system may read them.
    bool sends = false;
    /// It, or a module that its data reach, relies on the order of data time.
    bool matched_by_time = false;
    /// The same for the order of sequences.
    bool matched_by_sequence = false;
    /// What its `plan` found out and left for the run.
    Value findings;
    /// Its room for plots.
    std::uint32_t plot_points = default_plot_points;

    [[nodiscard]] bool is_in_line() const { return !inputs.empty() && inputs.front().in_line_workers > 0; }
    [[nodiscard]] bool is_link_end() const { return type == link_sender_type || type == link_receiver_type; }
    [[nodiscard]] bool is_source() const { return inputs.empty() && !is_link_end(); }

    static ModuleSpec read(const Value& value);
    [[nodiscard]] Value write() const;
};

struct RunInfo {
    std::uint64_t number = 0;
    std::filesystem::path folder;
    Value topology;  ///< As resolved.
};

}  // namespace daqling
