#include "modules/histogram/entry_layout.hpp"

#include <algorithm>
#include <array>
#include <cstddef>

#include "daqling_core/config/document.hpp"
#include "daqling_core/platform/installation.hpp"
#include "daqling_core/record/payloads.hpp"

namespace daqling::histogram {
namespace {

constexpr std::uint32_t largest_part = 65536;
constexpr std::size_t longest_label = 60;

struct HitField {
    std::string_view name;
    std::uint32_t offset;
    std::uint32_t bytes;

    [[nodiscard]] FieldSum sum() const { return {{.offset = offset, .bytes = bytes, .bits = 8 * bytes}}; }
};

constexpr std::array<HitField, 8> hit_fields{{{"time_start", offsetof(Hit, time_start), 8},
                                              {"source", offsetof(Hit, source), 4},
                                              {"channel", offsetof(Hit, channel), 4},
                                              {"samples_over", offsetof(Hit, samples_over), 2},
                                              {"samples_to_peak", offsetof(Hit, samples_to_peak), 2},
                                              {"adc_peak", offsetof(Hit, adc_peak), 2},
                                              {"flags", offsetof(Hit, flags), 2},
                                              {"adc_integral", offsetof(Hit, adc_integral), 4}}};

/// Calls `read` with the member, unless it is absent or null, and says in any fault which member it was.
template <typename Read>
void with_member(const Value& object, std::string_view key, Read read) {
    if (const Value* member = object.find(key); member != nullptr && !member->is_null()) {
        try {
            read(*member);
        } catch (const Invalid& invalid) {
            throw Invalid{invalid.place(), R"(> "{}" {})", key, invalid.what()};
        }
    }
}

FieldSum read_hit_field(const Value& name) {
    std::vector<std::string> names;
    for (const auto& field : hit_fields) {
        if (name.is(field.name)) {
            return field.sum();
        }
        names.emplace_back(field.name);
    }
    if (!name.is_text()) {
        throw Invalid{name.place, R"(must name a field of a hit, as "value" does, and not be {})", name.brief()};
    }
    throw Invalid{name.place, "is {}, which is no field of a hit.{}", name.brief(), suggest(name.as_text(), names)};
}

FieldSum read_fields_within(const Value& given, std::uint32_t size, std::string_view size_key) {
    FieldSum sum = read_field_sum(given);
    for (const auto& field : sum) {
        if (field.offset + field.bytes > size) {
            throw Invalid{given.place, R"(needs {} bytes, but "{}" is {})", field.offset + field.bytes, size_key, size};
        }
    }
    return sum;
}

void read_framing(const Value& object, EntryLayout& layout) {
    if (const Value* size = object.find("entry_size"); size == nullptr || size->is_null()) {
        throw Invalid{object.place, R"(needs "entry_size")"};
    }
    with_member(object, "entry_size", [&](const Value& v) { layout.entry_size = v.as_integer(1U, largest_part); });
    with_member(object, "header_size", [&](const Value& v) { layout.header_size = v.as_integer(0U, largest_part); });
    with_member(object, "trailer_size", [&](const Value& v) { layout.trailer_size = v.as_integer(0U, largest_part); });
    with_member(object, "entries", [&](const Value& v) { layout.entries = v.as_integer(1U, max_payload_bytes); });
    with_member(object, "byte_order", [&](const Value& v) {
        if (!v.is("big") && !v.is("little")) {
            throw Invalid{v.place, R"(must be "big" or "little", not {})", v.brief()};
        }
        layout.big_endian = v.is("big");
    });
    with_member(object, "header_channel", [&](const Value& v) {
        layout.header_channel = read_fields_within(v, layout.header_size, "header_size");
    });
}

void read_range(const Value& range, EntryLayout& layout) {
    if (!range.is_list() || range.as_list().size() != 2) {
        throw Invalid{range.place, "must be two numbers: the lowest value, and the first that is too high"};
    }
    layout.low = range.as_list()[0].as_integer<std::uint64_t>();
    layout.high = range.as_list()[1].as_integer<std::uint64_t>();
    if (layout.high <= layout.low) {
        throw Invalid{range.place, "must end above its start"};
    }
}

EntryLayout read_description(const Value& object) {
    const Value* value = object.find("value");
    EntryLayout layout{.is_for_hits = value != nullptr && value->is_text()};
    std::vector<std::string> keys{"preset", "description", "channel", "class", "value", "range", "label"};
    if (!layout.is_for_hits) {
        keys.insert(keys.end(),
                    {"entry_size", "header_size", "trailer_size", "entries", "byte_order", "header_channel"});
    }
    require_known_keys(object, keys);
    if (value == nullptr || value->is_null()) {
        throw Invalid{object.place, R"(needs "value": the field to divide into bins)"};
    }
    if (layout.is_for_hits) {
        layout.entry_size = sizeof(Hit);
        layout.label = value->as_text();
    } else {
        read_framing(object, layout);
    }
    const auto read_fields = [&](const Value& v) {
        return layout.is_for_hits ? read_hit_field(v) : read_fields_within(v, layout.entry_size, "entry_size");
    };
    with_member(object, "channel", [&](const Value& v) { layout.channel = read_fields(v); });
    with_member(object, "class", [&](const Value& v) { layout.category = read_fields(v); });
    with_member(object, "value", [&](const Value& v) { layout.value = read_fields(v); });
    layout.high = limit_of(layout.value).value_or(0);
    with_member(object, "range", [&](const Value& v) { read_range(v, layout); });
    if (layout.high == 0) {
        throw Invalid{value->place, R"(needs a "range" for a "value" of 64 bits)"};
    }
    with_member(object, "label", [&](const Value& v) {
        layout.label = v.as_text();
        if (layout.label.size() > longest_label) {
            throw Invalid{v.place, "must be no longer than {} bytes", longest_label};
        }
    });
    return layout;
}

/// The object in a preset's file or, if `may_be_path`, in a user's.
Value load_description(const Value& name, bool may_be_path) {
    const auto folder = installation_prefix() / "share/daqling/layouts";
    std::vector<std::string> presets;
    for (const auto& entry : std::filesystem::directory_iterator{folder}) {
        presets.push_back(entry.path().stem());
    }
    std::ranges::sort(presets);
    const bool is_preset = std::ranges::binary_search(presets, name.as_text());
    const auto path = is_preset ? folder / (name.as_text() + ".json") : name.as_path();
    if (std::error_code ignored; !is_preset && !(may_be_path && std::filesystem::is_regular_file(path, ignored))) {
        throw Invalid{name.place, "is {}, which is no preset{}.{}", name.brief(),
                      may_be_path ? ", and there is no file " + path.string() : "", suggest(name.as_text(), presets)};
    }
    try {
        Diagnostics diagnostics;
        Value document = load_document(path, diagnostics);
        diagnostics.throw_if_any();
        return document;
    } catch (const Invalid& invalid) {
        throw Invalid{name.place, "names a faulty file: {}", invalid.place().locate(invalid.what())};
    } catch (const ConfigError& error) {
        throw Invalid{name.place, "names a faulty file: {}", error.what()};
    }
}

Value write_hit_field(const FieldSum& sum) {
    return std::string{std::ranges::find(hit_fields, sum, &HitField::sum)->name};
}

}  // namespace

std::optional<std::uint64_t> limit_of(const FieldSum& sum) {
    std::uint64_t limit = 1;
    for (const auto& field : sum) {
        std::uint64_t most = ~std::uint64_t{0} >> (64 - field.bits);
        if (__builtin_mul_overflow(most, field.scale, &most) || __builtin_add_overflow(limit, most, &limit)) {
            return std::nullopt;
        }
    }
    return limit;
}

EntryLayout EntryLayout::read(const Value& given) {
    Value object = given.is_text() ? load_description(given, true) : given;
    if (!object.is_object()) {
        throw Invalid{object.place, "must be a preset's name, a JSON file or an object, not {}", object.brief()};
    }
    Value preset = Value::object();
    with_member(object, "preset", [&](const Value& name) { preset = load_description(name, false); });
    for (const auto& [key, member] : preset.as_object()) {
        if (object.find(key) == nullptr) {
            object.add(key, member);
        }
    }
    return read_description(object);
}

Value EntryLayout::write() const {
    Value object = Value::object({{"range", Value::list({low, high})}, {"label", label}});
    if (!is_for_hits) {
        object.add("entry_size", entry_size);
        object.add("header_size", header_size);
        object.add("trailer_size", trailer_size);
        object.add("entries", entries ? Value{*entries} : Value{});
        object.add("byte_order", big_endian ? "big" : "little");
    }
    for (const auto& [key, sum] : {std::pair{"header_channel", &header_channel}, std::pair{"channel", &channel},
                                   std::pair{"class", &category}, std::pair{"value", &value}}) {
        if (!sum->empty()) {
            object.add(key, is_for_hits ? write_hit_field(*sum) : write_field_sum(*sum));
        }
    }
    return object;
}

}  // namespace daqling::histogram
