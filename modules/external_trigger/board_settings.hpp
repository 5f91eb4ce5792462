#pragma once

#include "modules/external_trigger/board_clock.hpp"
#include "modules/trigger_window/trigger_window.hpp"

namespace daqling {

/// A number in the board's packets, declared as those of a packet format are.
struct BoardField {
    FieldSum sum;

    static BoardField read(const Value& value) { return {read_field_sum(value)}; }
    [[nodiscard]] Value write() const { return write_field_sum(sum); }
    [[nodiscard]] std::uint32_t least_packet_bytes() const { return PacketFormat{.source = sum}.header_bytes(); }
};

template <>
struct SettingType<BoardField> : SelfDescribing<BoardField> {
    static std::string name() { return "field"; }
};

struct BoardSettings : WindowSettings {
    BoardSettings() : WindowSettings{.before = 0, .after = 1} {}

    std::optional<std::string> board;
    DataShift offset;
    DataSpan latency{std::chrono::milliseconds{100}};
    std::optional<Rate> clock_hz;
    std::optional<BoardField> field;
    std::optional<std::uint64_t> mask;
    std::optional<std::uint64_t> value;

    static void describe(Description<BoardSettings>& module) {
        module.setting("board", &BoardSettings::board,
                       "The input with the board's packets; without it, the first. The others are the detector's.");
        module.setting("offset", &BoardSettings::offset,
                       "Added to each packet's time, in the detector's clock. It may be negative.");
        module.setting(
            "latency", &BoardSettings::latency,
            "How far the detector's data may be past a decision's time when its packet comes over the network.");
        module.setting("clock_hz", &BoardSettings::clock_hz,
                       "The detector's clock. Without it, that of the detector's inputs, or else the board's.");
        module.setting("field", &BoardSettings::field,
                       R"(Where a packet says what fired, such as {"offset": 12, "bytes": 2}.)");
        module.setting("mask", &BoardSettings::mask, R"(Decide only if "field" has one of these bits set.)")
            .at_least(1);
        module.setting("value", &BoardSettings::value, R"(Decide only if "field", under any "mask", equals this.)");
        WindowSettings::describe(module);
    }
};

}  // namespace daqling
