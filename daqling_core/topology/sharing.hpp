#pragma once

#include <vector>

#include "daqling_core/module/spec.hpp"

namespace daqling {

/// An input, and what the plan knows of its producer.
struct Link {
    InputSpec input;
    std::size_t producer = 0;  ///< An index into `Topology::modules`.
    Replica replica;           ///< Of the producer.
    /// How the producer's replicas divide what they write.
    Share::Rule split = Share::Rule::all;
};

/// The rule by which the replicas of a module divide one of its inputs.
Share::Rule rule_for(const InputSpec& input);

/// How the replicas of a module, planned with all of its inputs, divide what they write.
Share::Rule split_of(const ModuleSpec& spec);

/// Whether all that `link` carries is for one of `count` replicas, by the numbers that its producer takes.
bool is_paired_by_number(const Link& link, std::uint32_t count);

/// The links of each of `count` replicas. Every record has one taker, and a link that would carry nothing is left out.
std::vector<std::vector<Link>> share_out(const std::vector<Link>& links, std::uint32_t count);

/// Has the links to the module `from`, or to its replicas, show only `sources`. Removes those that have none of them.
/// Throws `Invalid` at `place` if they cannot be picked.
void pick_sources(std::vector<Link>& links, const std::vector<SourceId>& sources, const std::string& from,
                  const Place& place);

}  // namespace daqling
