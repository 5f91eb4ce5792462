#include "modules/publisher/message_text.hpp"

#include <fmt/format.h>

#include "daqling_core/record/payloads.hpp"

namespace daqling {
namespace {

std::string_view word_for(Kind kind) {
    switch (kind) {
        case Kind::fragment:
            return "fragment";
        case Kind::hits:
            return "hits";
        case Kind::decision:
            return "decision";
        case Kind::histogram:
            return "histogram";
        case Kind::event_open:
            return "open";
        case Kind::event_close:
            return "close";
        default:
            return "other";
    }
}

void write_window(std::string& text, Window window, std::uint64_t fired) {
    fmt::format_to(std::back_inserter(text), R"(,"window":[{},{}],"fired":{})", window.begin, window.end, fired);
}

void write_closing(std::string& text, const Record& closing, std::uint64_t records) {
    fmt::format_to(std::back_inserter(text), R"(,"records":{},"complete":{},"cut":{},"missing":[)", records,
                   !closing.has(flag::incomplete), closing.has(flag::cut));
    std::string_view comma;
    for (const auto& missing : closing.items<Missing>()) {
        fmt::format_to(std::back_inserter(text), R"({}{{"source":{},"reason":{}}})", comma, missing.source,
                       static_cast<std::uint32_t>(missing.reason));
        comma = ",";
    }
    text += ']';
}

}  // namespace

std::string topic_of(const Header& record, std::string_view module, bool in_event) {
    const auto kind = word_for(record.kind);
    const std::string topic =
        in_event ? fmt::format("event/{}/{}/", module, kind) : fmt::format("{}/{}/", kind, module);
    return has_source_in_topic(record.kind) ? fmt::format("{}{}/", topic, record.source) : topic;
}

void write_header(std::string& text, const Record& record, std::uint64_t run, std::uint64_t number,
                  const std::optional<OpenEvent>& event) {
    text.clear();
    const auto end = std::back_inserter(text);
    fmt::format_to(end, R"({{"kind":"{}","run":{},"message":{},"timestamp":{})", word_for(record.kind), run, number,
                   record.timestamp);
    if (event) {
        fmt::format_to(end, R"(,"event":{})", event->number);
    }
    if (record.kind == Kind::event_open) {
        const auto opening = record.as<EventOpening>();
        write_window(text, opening.window, opening.fired);
    } else if (record.kind == Kind::event_close) {
        write_closing(text, record, event ? event->records : 0);
    } else if (record.kind == Kind::decision) {
        const auto decision = record.as<Decision>();
        fmt::format_to(end, R"(,"sequence":{})", record.sequence);
        write_window(text, decision.window, decision.fired);
    } else {
        fmt::format_to(end, R"(,"source":{},"sequence":{},"span":{},"flags":{})", record.source, record.sequence,
                       record.span, record.flags);
    }
    text += '}';
}

std::span<const std::byte> published_payload(const Record& record) {
    return record.is_data() && record.kind != Kind::decision ? record.payload() : std::span<const std::byte>{};
}

}  // namespace daqling
