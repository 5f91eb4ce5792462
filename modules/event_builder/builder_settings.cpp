#include "modules/event_builder/builder_settings.hpp"

#include <charconv>

namespace daqling {

std::int64_t SourceOffsets::of(SourceId source, double clock_hz) const {
    const auto found = offsets.find(source);
    if (found == offsets.end()) {
        return 0;
    }
    const auto ticks = static_cast<std::int64_t>(std::min<Ticks>(found->second.span.ticks(clock_hz), Ticks{1} << 62U));
    return found->second.is_negative ? -ticks : ticks;
}

std::pair<std::int64_t, std::int64_t> SourceOffsets::extremes(double clock_hz) const {
    std::pair<std::int64_t, std::int64_t> result;
    for (const auto& [source, offset] : offsets) {
        result = {std::min(result.first, of(source, clock_hz)), std::max(result.second, of(source, clock_hz))};
    }
    return result;
}

SourceOffsets SourceOffsets::read(const Value& value) {
    SourceOffsets result;
    for (const auto& [key, given] : value.as_object()) {
        SourceId source = 0;
        if (const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), source);
            error != std::errc{} || *end != '\0') {
            throw Invalid{given.place, R"(needs source ids as keys, such as {{"7": "-25ns"}}, not {})",
                          Value{key}.brief()};
        }
        Value size = given;
        bool is_negative = false;
        if (given.is_number() && given.as_number() < 0) {
            size = -given.as_integer<std::int64_t>(-(std::int64_t{1} << 62U));
            is_negative = true;
        } else if (given.is_text() && (given.as_text().starts_with('-') || given.as_text().starts_with('+'))) {
            size = given.as_text().substr(1);
            is_negative = given.as_text().starts_with('-');
        }
        size.place = given.place;
        result.offsets[source] = {DataSpan::read(size), is_negative};
    }
    return result;
}

Value SourceOffsets::write() const {
    Value object = Value::object();
    for (const auto& [source, offset] : offsets) {
        Value size = offset.span.write();
        if (offset.is_negative) {
            size = size.is_text() ? Value{"-" + size.as_text()} : Value{-size.as_integer<std::int64_t>()};
        }
        object.add(std::to_string(source), std::move(size));
    }
    return object;
}

}  // namespace daqling
