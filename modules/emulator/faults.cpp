#include "modules/emulator/faults.hpp"

#include <algorithm>

#include "daqling_core/config/diagnostics.hpp"

namespace daqling {
namespace {

/// A reader takes a gap of 2^24 for a reset.
constexpr std::uint64_t longest_silence = 10'000'000;

Faults::Rule read_rule(const Value& value) {
    Faults::Rule rule;
    if (value.is_list()) {
        rule.sequences = SettingType<std::vector<std::uint64_t>>::read(value);
        std::ranges::sort(rule.sequences);
        rule.sequences.erase(std::ranges::unique(rule.sequences).begin(), rule.sequences.end());
    } else if (value.is_number() && value.as_number() >= 0 && value.as_number() <= 1) {
        rule.probability = value.as_number();
    } else {
        throw Invalid{value.place, "must be a probability from 0 to 1, or a list of sequence numbers, not {}",
                      value.brief()};
    }
    return rule;
}

}  // namespace

std::string name_of(Fault fault) {
    constexpr std::array names{"drop", "duplicate", "reorder", "truncate", "silence", "reset"};
    return names.at(static_cast<std::size_t>(fault));
}

bool Faults::fall_on(SourceId source) const {
    return std::ranges::any_of(rules, &Rule::is_set) && (!sources || std::ranges::binary_search(sources->ids, source));
}

Faults Faults::read(const Value& value) {
    std::vector<std::string> keys;
    std::ranges::transform(all_faults, std::back_inserter(keys), [](Fault fault) { return name_of(fault); });
    keys.insert(keys.end(), {"silence_length", "sources"});
    require_known_keys(value, keys);

    Faults faults;
    double total = 0;
    for (const auto& [key, member] : value.as_object()) {
        try {
            if (key == "silence_length") {
                faults.silence_length = member.as_integer<std::uint64_t>(1, longest_silence);
            } else if (key == "sources") {
                faults.sources = SettingType<std::optional<SourceList>>::read(member);
            } else {
                Rule& rule = faults.rules.at(static_cast<std::size_t>(std::ranges::find(keys, key) - keys.begin()));
                rule = read_rule(member);
                total += rule.probability;
            }
        } catch (const Invalid& invalid) {
            throw Invalid{invalid.place(), R"(> "{}" {})", key, invalid.what()};
        }
    }
    if (total > 1 + 1e-9) {
        throw Invalid{value.place, "has probabilities that add up to {:g}. A packet has one fault, so 1 is the most",
                      total};
    }
    return faults;
}

Value Faults::write() const {
    Value object = Value::object();
    for (const auto fault : all_faults) {
        const auto& [probability, sequences] = rule(fault);
        if (rule(fault).is_set()) {
            object.add(name_of(fault), sequences.empty() ? Value{probability} : Value::list_of(sequences));
        }
    }
    object.add("silence_length", silence_length);
    if (sources) {
        object.add("sources", sources->write());
    }
    return object;
}

}  // namespace daqling
