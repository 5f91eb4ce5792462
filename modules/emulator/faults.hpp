#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "daqling_core/module/setting_types.hpp"

namespace daqling {

enum class Fault : std::uint8_t { drop, duplicate, reorder, truncate, silence, reset };

inline constexpr std::array all_faults{Fault::drop,     Fault::duplicate, Fault::reorder,
                                       Fault::truncate, Fault::silence,   Fault::reset};

std::string name_of(Fault fault);

/// The emulator's setting `faults`.
struct Faults {
    /// Which packets a fault falls on: some at random, or those that are listed.
    struct Rule {
        double probability = 0;
        std::vector<std::uint64_t> sequences;  ///< In order, each once.

        [[nodiscard]] bool is_set() const { return probability > 0 || !sequences.empty(); }
    };

    std::array<Rule, all_faults.size()> rules;
    std::uint64_t silence_length = 100;
    std::optional<SourceList> sources;  ///< As in the emulator's `sources`: without the offset.

    [[nodiscard]] const Rule& rule(Fault fault) const { return rules.at(static_cast<std::size_t>(fault)); }
    [[nodiscard]] bool fall_on(SourceId source) const;

    static Faults read(const Value& value);
    [[nodiscard]] Value write() const;
};

template <>
struct SettingType<Faults> : SelfDescribing<Faults> {
    static std::string name() { return "faults"; }
};

}  // namespace daqling
