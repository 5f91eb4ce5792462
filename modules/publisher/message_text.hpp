#pragma once

#include <optional>
#include <string>

#include "daqling_core/record/record.hpp"

// The first two frames of a message. docs/publishing.md promises them.

namespace daqling {

/// An event whose opening has passed.
struct OpenEvent {
    std::uint64_t number = 0;
    std::uint64_t records = 0;  ///< So far.
};

/// Whether the record's topic names its source.
constexpr bool has_source_in_topic(Kind kind) { return kind == Kind::fragment || kind == Kind::hits; }

std::string topic_of(const Header& record, std::string_view module, bool in_event);

/// Replaces `text` by the record's header, as JSON. `number` counts the messages of its topic.
void write_header(std::string& text, const Record& record, std::uint64_t run, std::uint64_t number,
                  const std::optional<OpenEvent>& event);

/// Empty if the header says all that there is.
std::span<const std::byte> published_payload(const Record& record);

}  // namespace daqling
