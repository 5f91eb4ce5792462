#include "daqling_core/config/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace daqling {
namespace {

constexpr double largest_count = 0x1p62;
constexpr double longest_seconds = 1e9;
constexpr std::size_t longest_quantity = 1000;

struct Quantity {
    double number = 0;
    std::string unit;  ///< Without spaces.
};

/// Splits a value into its number and its unit, and throws unless `scale_of` knows the unit. Returns their product.
template <typename Scale>
Quantity measure(const Value& value, std::string_view expected, Scale scale_of) {
    Quantity quantity;
    bool understood = value.is_number();
    if (understood) {
        quantity.number = value.as_number();
    } else if (value.is_text() && value.as_text().size() <= longest_quantity) {
        const std::string& text = value.as_text();
        const char* last = text.data() + text.size();
        const char* first = text.data() + std::min(text.find_first_not_of(" \t+"), text.size());
        const auto [end, error] = std::from_chars(first, last, quantity.number);
        understood = error == std::errc{} && std::isfinite(quantity.number);
        quantity.unit.assign(end, last);
        for (const std::string_view space : {" ", "\t", "\u00A0", "\u202F"}) {
            for (auto at = quantity.unit.find(space); at != std::string::npos; at = quantity.unit.find(space, at)) {
                quantity.unit.erase(at, space.size());
            }
        }
    }
    const std::optional<double> scale = quantity.unit.empty() ? 1.0 : scale_of(quantity.unit);
    if (!understood || !scale) {
        const bool comma = quantity.unit.starts_with(',');
        throw Invalid{value.place, "must be {}, not {}{}", expected, value.brief(),
                      comma ? ". Write numbers with a decimal point and no commas" : ""};
    }
    if (quantity.number < 0) {
        throw Invalid{value.place, "must not be negative, but is {}", value.brief()};
    }
    quantity.number *= *scale;
    if (quantity.number > largest_count) {
        throw Invalid{value.place, "is too large: {}", value.brief()};
    }
    return quantity;
}

/// The factor of `unit` if it is one of `names` after an optional k, M, G or T, with an "i" for powers of 1024.
std::optional<double> prefixed(std::string_view unit, std::initializer_list<std::string_view> names) {
    const auto is_named = [&](std::string_view rest) { return std::ranges::find(names, rest) != names.end(); };
    if (is_named(unit)) {
        return 1;
    }
    const auto power = std::string_view{"KMGT"}.find(static_cast<char>(std::toupper(unit.front())));
    if (power == std::string_view::npos) {
        return std::nullopt;
    }
    const bool binary = unit.size() > 1 && (unit[1] == 'i' || unit[1] == 'I');
    if (!is_named(unit.substr(binary ? 2 : 1))) {
        return std::nullopt;
    }
    return std::pow(binary ? 1024.0 : 1000.0, static_cast<double>(power + 1));
}

std::optional<double> hertz_of(std::string_view unit) {
    if (unit.starts_with('m')) {  // Milli, where "mB" could only have meant mega.
        return unit == "mHz" ? std::optional{1e-3} : std::nullopt;
    }
    return prefixed(unit, {"Hz", "hz", "HZ", "/s"});
}

std::optional<double> bytes_per_second_of(std::string_view unit) {
    const auto bits = prefixed(unit, {"b/s", "bit/s", "bps"});
    return bits ? *bits / 8 : prefixed(unit, {"B/s", "Bps"});
}

std::optional<double> seconds_of(std::string_view unit) {
    constexpr std::array<std::pair<std::string_view, double>, 12> units{{{"ns", 1e-9},
                                                                         {"us", 1e-6},
                                                                         {"\u00B5s", 1e-6},
                                                                         {"\u03BCs", 1e-6},
                                                                         {"ms", 1e-3},
                                                                         {"s", 1},
                                                                         {"sec", 1},
                                                                         {"m", 60},
                                                                         {"min", 60},
                                                                         {"h", 3600},
                                                                         {"hr", 3600},
                                                                         {"d", 86400}}};
    const auto* found = std::ranges::find_if(units, [&](const auto& known) { return known.first == unit; });
    return found == units.end() ? std::nullopt : std::optional{found->second};
}

}  // namespace

Size Size::read(const Value& value) {
    const double bytes = measure(value, R"(a size such as 4096, "64 kB" or "4GiB")", [](std::string_view unit) {
                             return prefixed(unit, {"B", "b", "byte", "bytes"});
                         }).number;
    return {value.is_number() ? value.as_integer<std::uint64_t>() : static_cast<std::uint64_t>(std::llround(bytes))};
}

std::string Size::text() const {
    constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    auto number = static_cast<double>(bytes);
    std::size_t unit = 0;
    for (; number >= 1024; ++unit) {
        number /= 1024;
    }
    return fmt::format("{:.4g} {}", unit == 0 ? number : std::round(number * 10) / 10, units.at(unit));
}

Rate Rate::read(const Value& value) {
    if (value.is("max")) {
        return {};
    }
    const auto rate = measure(value, R"(a rate such as 1000, "30kHz", "10 Gb/s" or "max")", [](std::string_view unit) {
        const auto hertz = hertz_of(unit);
        return hertz ? hertz : bytes_per_second_of(unit);
    });
    return {rate.number, !rate.unit.empty() && !hertz_of(rate.unit)};
}

Value Rate::write() const {
    if (is_max()) {
        return "max";
    }
    return of_bytes ? Value{fmt::format("{} B/s", per_second)} : Value{per_second};
}

DataSpan DataSpan::read(const Value& value) {
    if (value.is_number()) {
        return {value.as_integer<std::uint64_t>()};
    }
    const auto [number, unit] = measure(value, R"(a number of ticks or a duration such as "2us")",
                                        [](std::string_view name) { return name == "ticks" ? 1.0 : seconds_of(name); });
    if (unit.empty() || unit == "ticks") {
        Value ticks{number};
        ticks.place = value.place;
        return {ticks.as_integer<std::uint64_t>()};
    }
    DataSpan span;
    span.seconds_ = number;
    return span;
}

Value DataSpan::write() const { return seconds_ ? Value{fmt::format("{:.15g}s", *seconds_)} : Value{ticks_}; }

std::uint64_t DataSpan::ticks(double clock_hz) const {
    return seconds_ ? static_cast<std::uint64_t>(std::llround(std::min(*seconds_ * clock_hz, largest_count))) : ticks_;
}

Duration read_duration(const Value& value) {
    const double seconds = measure(value, R"(seconds or a duration such as "500ms" or "2min")", seconds_of).number;
    if (seconds > longest_seconds) {
        throw Invalid{value.place, "is too long: {}", value.brief()};
    }
    return from_seconds(seconds);
}

}  // namespace daqling
