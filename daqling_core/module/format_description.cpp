#include "daqling_core/module/format_description.hpp"

#include <algorithm>

#include "daqling_core/config/document.hpp"
#include "daqling_core/config/units.hpp"
#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

constexpr std::size_t max_fields_in_sum = 16;

/// Calls `read` with the member, if there is one, and says in any fault which member it was.
template <typename Read>
void with_member(const Value& object, std::string_view key, Read read) {
    if (const Value* member = object.find(key)) {
        try {
            read(*member);
        } catch (const Invalid& invalid) {
            throw Invalid{invalid.place(), R"(> "{}" {})", key, invalid.what()};
        }
    }
}

Field read_field(const Value& value) {
    require_known_keys(value, {"offset", "bytes", "shift", "bits", "scale"});
    if (value.find("offset") == nullptr || value.find("bytes") == nullptr) {
        throw Invalid{value.place, R"(needs "offset" and "bytes")"};
    }
    Field field;
    with_member(value, "offset", [&](const Value& v) { field.offset = v.as_integer(0U, 65535U); });
    with_member(value, "bytes", [&](const Value& v) { field.bytes = v.as_integer(1U, 8U); });
    with_member(value, "shift", [&](const Value& v) { field.shift = v.as_integer(0U, 8 * field.bytes - 1); });
    field.bits = 8 * field.bytes - field.shift;
    with_member(value, "bits", [&](const Value& v) { field.bits = v.as_integer(1U, field.bits); });
    with_member(value, "scale", [&](const Value& v) { field.scale = v.as_integer<std::uint64_t>(1); });
    return field;
}

FieldSum read_sum(const Value& value) {
    if (!value.is_list()) {
        return {read_field(value)};
    }
    if (value.as_list().empty() || value.as_list().size() > max_fields_in_sum) {
        throw Invalid{value.place, "must list 1 to {} fields", max_fields_in_sum};
    }
    FieldSum sum;
    std::ranges::transform(value.as_list(), std::back_inserter(sum), read_field);
    return sum;
}

void read_size(const Value& value, PacketFormat& format) {
    if (value.is_object() || value.is_list()) {
        format.size = read_sum(value);
        return;
    }
    const auto bytes = Size::read(value).bytes;
    const auto least = std::max(1U, format.header_bytes());
    if (bytes < least || bytes > max_payload_bytes) {
        throw Invalid{value.place, "must be from {}, to hold the fields, to {}", least, Size{max_payload_bytes}.text()};
    }
    format.fixed_size = static_cast<std::uint32_t>(bytes);
}

PacketFormat read_object(const Value& object) {
    require_known_keys(object, {"name", "description", "byte_order", "source", "sequence", "sequence_step", "timestamp",
                                "span", "clock_hz", "size"});
    PacketFormat format;
    with_member(object, "name", [&](const Value& v) { format.name = v.as_text(); });
    with_member(object, "byte_order", [&](const Value& v) {
        if (!v.is("big") && !v.is("little")) {
            throw Invalid{v.place, R"(must be "big" or "little", not {})", v.brief()};
        }
        format.big_endian = v.is("big");
    });
    with_member(object, "source", [&](const Value& v) {
        format.source_is_sender = v.is("sender");
        format.source = format.source_is_sender ? FieldSum{} : read_sum(v);
    });
    with_member(object, "sequence", [&](const Value& v) { format.sequence = read_sum(v); });
    with_member(object, "sequence_step", [&](const Value& v) { format.sequence_step = v.as_integer(1U); });
    with_member(object, "timestamp", [&](const Value& v) { format.timestamp = read_sum(v); });
    with_member(object, "clock_hz", [&](const Value& v) {
        const Rate rate = Rate::read(v);
        if (rate.is_max() || rate.of_bytes || rate.per_second <= 0) {
            throw Invalid{v.place, R"(must be a frequency such as 1e9 or "62.5MHz", not {})", v.brief()};
        }
        format.clock_hz = rate.per_second;
    });
    with_member(object, "span", [&](const Value& v) {
        const auto ticks = DataSpan::read(v).ticks(format.clock_hz);
        if (ticks > std::numeric_limits<std::uint32_t>::max()) {
            throw Invalid{v.place, "must be less than 2^32 ticks"};
        }
        if (ticks > 0 && format.timestamp.empty()) {
            throw Invalid{v.place, R"(needs a "timestamp" beside it)"};
        }
        format.span = static_cast<std::uint32_t>(ticks);
    });
    with_member(object, "size", [&](const Value& v) { read_size(v, format); });
    return format;
}

std::filesystem::path find_file(const Value& name) {
    const auto folder = installation_prefix() / "share/daqling/formats";
    std::vector<std::string> presets;
    for (const auto& entry : std::filesystem::directory_iterator{folder}) {
        presets.push_back(entry.path().stem());
    }
    if (std::ranges::find(presets, name.as_text()) != presets.end()) {
        return folder / (name.as_text() + ".json");
    }
    auto path = name.as_path();
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
        std::ranges::sort(presets);
        throw Invalid{name.place, "is {}, which is no preset, and there is no file {}.{}", name.brief(), path.string(),
                      suggest(name.as_text(), presets)};
    }
    return path;
}

Value write_sum(const FieldSum& sum) {
    Value list = Value::list();
    for (const auto& field : sum) {
        list.push(Value::object({{"offset", field.offset},
                                 {"bytes", field.bytes},
                                 {"shift", field.shift},
                                 {"bits", field.bits},
                                 {"scale", field.scale}}));
    }
    return list;
}

}  // namespace

FieldSum read_field_sum(const Value& value) { return read_sum(value); }

Value write_field_sum(const FieldSum& sum) { return write_sum(sum); }

PacketFormat read_format(const Value& value) {
    if (value.is_object()) {
        return read_object(value);
    }
    if (!value.is_text()) {
        throw Invalid{value.place, "must be a preset's name, a JSON file or an object, not {}", value.brief()};
    }
    const auto path = find_file(value);
    Value document;
    try {
        Diagnostics diagnostics;
        document = load_document(path, diagnostics);
        diagnostics.throw_if_any();
    } catch (const Invalid& invalid) {
        throw Invalid{value.place, "names a faulty file: {}", invalid.place().locate(invalid.what())};
    } catch (const ConfigError& error) {
        throw Invalid{value.place, "names a faulty file: {}", error.what()};
    }
    return read_object(document);
}

Value write_format(const PacketFormat& format) {
    Value object = Value::object({{"name", format.name},
                                  {"byte_order", format.big_endian ? "big" : "little"},
                                  {"sequence_step", format.sequence_step},
                                  {"span", format.span},
                                  {"clock_hz", format.clock_hz}});
    for (const auto& [key, sum] : {std::pair{"source", &format.source}, std::pair{"sequence", &format.sequence},
                                   std::pair{"timestamp", &format.timestamp}, std::pair{"size", &format.size}}) {
        if (!sum->empty()) {
            object.add(key, write_sum(*sum));
        }
    }
    if (format.source_is_sender) {
        object.add("source", "sender");
    }
    if (format.fixed_size) {
        object.add("size", *format.fixed_size);
    }
    return object;
}

}  // namespace daqling
