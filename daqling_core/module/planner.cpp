#include "daqling_core/module/planner.hpp"

#include <algorithm>
#include <unordered_map>

namespace daqling {
namespace {

void put_in_order(std::vector<SourceId>& sources) {
    if (!std::ranges::is_sorted(sources)) {
        std::ranges::sort(sources);
    }
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    sources.shrink_to_fit();
}

/// Joins groups that are alike, so that a description does not grow with the paths through the graph. It leaves their
/// sources to be put in order.
void merge_group(SourceGroup group, std::vector<SourceGroup>& groups) {
    for (auto& other : groups) {
        if (other.format == group.format && other.expected.has_value() == group.expected.has_value()) {
            std::ranges::copy(group.sources, std::back_inserter(other.sources));
            if (other.expected && group.expected) {
                std::ranges::copy(*group.expected, std::back_inserter(*other.expected));
            }
            return;
        }
    }
    groups.push_back(std::move(group));
}

}  // namespace

std::vector<std::size_t> Planner::inputs_with(Content content) const {
    std::vector<std::size_t> found;
    for (std::size_t index = 0; index < spec_.inputs.size(); ++index) {
        if (spec_.inputs[index].stream.content == content) {
            found.push_back(index);
        }
    }
    return found;
}

const InputSpec& Planner::only_input_with(Content content) const {
    const auto found = inputs_with(content);
    if (found.size() != 1) {
        refuse("", "needs exactly one input of {}, and has {}", name_of(content), found.size());
    }
    return spec_.inputs[found.front()];
}

Stream Planner::merged(Content content) const {
    if (inputs_with(content).empty()) {
        refuse("", "needs an input of {}", name_of(content));
    }
    return merged(inputs_with(content));
}

Stream Planner::merged(const std::vector<std::size_t>& inputs) const {
    const InputSpec* first = &spec_.inputs.at(inputs.at(0));
    Stream all{.content = first->stream.content};
    // The windows of different triggers may overlap in any way.
    all.longest_overlap = inputs.size() == 1 ? first->stream.longest_overlap : end_of_time;
    for (const auto index : inputs) {
        const auto& input = spec_.inputs[index];
        if (input.stream.clock_hz != first->stream.clock_hz) {
            refuse("", R"(has inputs with different clocks: "{}" at {} Hz and "{}" at {} Hz)", first->from,
                   first->stream.clock_hz, input.from, input.stream.clock_hz);
        }
        all.clock_hz = input.stream.clock_hz;
        all.trigger = input.stream.trigger;
        all.learns_sources = all.learns_sources || (input.stream.learns_sources && input.sources.empty());
        for (auto group : input.stream.groups) {
            std::erase_if(group.sources, [&](SourceId source) {
                return !input.sources.empty() && !std::ranges::binary_search(input.sources, source);
            });
            merge_group(std::move(group), all.groups);
        }
        all.max_payload = std::max(all.max_payload, input.stream.max_payload);
        all.volume += input.stream.volume;
        all.delay = std::max(all.delay, input.stream.delay);
        all.longest_window = std::max(all.longest_window, input.stream.longest_window);
        all.ticks_per_sample = std::max(all.ticks_per_sample, input.stream.ticks_per_sample);
    }
    for (auto& group : all.groups) {
        put_in_order(group.sources);
        if (group.expected) {
            put_in_order(*group.expected);
        }
    }
    return all;
}

Stream Planner::merged() const {
    if (spec_.inputs.empty()) {
        refuse("", "does not describe its output. A source needs a plan() that calls set_output()");
    }
    const auto& first = spec_.inputs.front();
    for (const auto& input : spec_.inputs) {
        if (input.stream.content != first.stream.content) {
            refuse("", R"(cannot mix the {} of "{}" with the {} of "{}")", name_of(first.stream.content), first.from,
                   name_of(input.stream.content), input.from);
        }
    }
    return merged(first.stream.content);
}

void Planner::require_format(std::string_view name) const {
    for (const auto& input : spec_.inputs) {
        for (const auto& group : input.stream.groups) {
            if (group.format.name != name) {
                refuse("", R"(reads only the format "{}", which "{}" does not give)", name, input.from);
            }
        }
    }
}

void Planner::require_distinct_sources(Content content) const {
    std::unordered_map<SourceId, const InputSpec*> owners;
    for (const auto index : inputs_with(content)) {
        const auto& input = spec_.inputs[index];
        for (const auto source : input.sources.empty() ? input.stream.sources() : input.sources) {
            const auto [owner, is_new] = owners.emplace(source, &input);
            const bool of_one_farm = !input.replica_of.empty() && input.replica_of == owner->second->replica_of;
            if (!is_new && !(of_one_farm && is_framed(content))) {
                refuse("", R"(gets source {} from both "{}" and "{}". Give one of their readers a "source_offset")",
                       source, owner->second->from, input.from);
            }
        }
    }
}

void Planner::hold(std::size_t input, Ticks ticks, std::string advice) {
    const Stream& stream = spec_.inputs.at(input).stream;
    // Besides the span itself: the records that straddle each of its ends, and on either side what comes between
    // two watermarks.
    const std::uint64_t edges = 4 * stream.sources().size() * record_stride(stream.max_payload);
    const double bytes = stream.volume.bytes_in(ticks) + static_cast<double>(edges + 2 * bytes_between_watermarks);
    demand({input, static_cast<std::uint64_t>(std::min(bytes, 0x1p60)), std::move(advice)});
}

}  // namespace daqling
