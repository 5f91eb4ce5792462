#include "daqling_core/topology/budget.hpp"

namespace daqling {

Budget Budget::for_settings(Diagnostics& diagnostics) {
    return {128U << 20U, "settings, with every source and replica spelled out,", diagnostics};
}

Budget Budget::for_streams(Diagnostics& diagnostics) {
    return {1U << 30U, "lists of sources and channels, of which each input has its own,", diagnostics};
}

void Budget::require(std::uint64_t bytes, const ModuleEntry& entry) const {
    if (spent_ + bytes > limit_) {
        diagnostics_.add(entry.place, "with {}, the {} take more than {}", entry.subject(), what_, Size{limit_}.text());
        diagnostics_.throw_if_any();
    }
}

void Budget::spend(std::uint64_t bytes, const ModuleEntry& entry) {
    require(bytes, entry);
    spent_ += bytes;
}

std::uint64_t footprint(const Value& value) {
    std::uint64_t bytes = sizeof value + (value.is_text() ? value.as_text().size() : 0);
    if (value.is_list()) {
        for (const auto& item : value.as_list()) {
            bytes += footprint(item);
        }
    } else if (value.is_object()) {
        for (const auto& [key, member] : value.as_object()) {
            bytes += key.size() + footprint(member);
        }
    }
    return bytes;
}

std::uint64_t footprint(const Stream& stream) {
    std::uint64_t bytes = footprint(stream.details);
    for (const auto& group : stream.groups) {
        const std::size_t ids = group.sources.size() + (group.expected ? group.expected->size() : 0);
        bytes += sizeof group + group.format.name.size() + ids * sizeof(SourceId);
    }
    return bytes;
}

std::uint64_t footprint(const InputSpec& input) {
    return footprint(input.stream) + (input.sources.size() + input.share.others.size()) * sizeof(SourceId);
}

std::uint64_t footprint_of_crossing(const InputSpec& input) {
    constexpr std::uint64_t both_ends = 4096;
    const std::size_t own = input.share.rule == Share::Rule::by_source ? input.stream.sources().size() : 0;
    return both_ends + 2 * footprint(input) + (own + input.sources.size() + input.share.others.size()) * sizeof(Value);
}

}  // namespace daqling
