#include "daqling_core/config/json.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_map>

namespace daqling {
namespace {

/// In text that we wrote ourselves. A report has six for each source, and each reader may have learned thousands.
constexpr std::size_t max_values_of_a_message = 4 * max_json_values;

/// The length of the comment or no-break space at `at`: 0 if there is none, and `npos` if it has no end.
std::size_t extra_length(std::string_view text, std::size_t at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with('#') || rest.starts_with("//")) {
        return std::min(rest.find('\n'), rest.size());
    }
    if (rest.starts_with("/*")) {
        const auto end = rest.find("*/", 2);
        return end == std::string_view::npos ? end : end + 2;
    }
    return rest.starts_with("\u00A0") ? 2 : 0;
}

/// The position behind the string that opens at `at`, or behind its line if it does not close there.
std::size_t behind_string(std::string_view text, std::size_t at) {
    for (++at; at < text.size() && text[at] != '"' && text[at] != '\n';) {
        at += text[at] == '\\' ? 2 : 1;
    }
    return at + 1;
}

/// Overwrites comments, trailing commas and no-break spaces with blanks, so that every byte keeps its line.
void blank_out_extras(std::string& text, const std::shared_ptr<const Origin>& origin) {
    char* comma = nullptr;
    char last = '[';
    for (std::size_t at = 0; at < text.size();) {
        char& c = text[at];
        const std::size_t extra = extra_length(text, at);
        if (extra == std::string::npos) {
            const auto line = static_cast<std::uint32_t>(std::count(text.data(), &c, '\n') + 1);
            throw Invalid{{origin, line}, "this comment has no closing */"};
        }
        std::replace_if(&c, &c + extra, [](char each) { return each != '\n'; }, ' ');
        if (std::string_view{" \t\r\n"}.find(c) == std::string_view::npos) {
            if ((c == '}' || c == ']') && comma != nullptr) {
                *comma = ' ';
            }
            comma = c == ',' && last != '[' && last != '{' ? &c : nullptr;
            last = c;
        }
        at = c == '"' ? behind_string(text, at) : at + 1;
    }
}

/// For a number that JSON does not allow, from the text up to where the parser has given up. Else empty.
std::string_view advice_on_number(std::string_view read) {
    const std::string_view digits = read.substr(read.find_last_not_of("0123456789") + 1);
    if (read.ends_with("0x") || read.ends_with("0X")) {
        return " Write numbers in decimal, without 0x.";
    }
    if (digits.size() > 1 && digits.front() == '0') {
        return " Write numbers without leading zeros, and without separators.";
    }
    read.remove_suffix(digits.size());
    const bool is_split = !digits.empty() && read.size() > 1 && read.back() == ',' &&
                          std::isdigit(static_cast<unsigned char>(read[read.size() - 2])) != 0;
    return is_split ? " Write numbers with a decimal point and no commas." : "";
}

/// Builds a `Value` from the parser's events. It knows the line from how far the parser has read the stream.
class TreeBuilder {
public:
    TreeBuilder(const std::string& text, std::streambuf& stream, std::shared_ptr<const Origin> origin,
                Diagnostics& diagnostics)
        : text_{text}, stream_{stream}, origin_{std::move(origin)}, diagnostics_{diagnostics} {}

    Value result() { return std::move(root_); }

    bool null() { return add(Value{}); }
    bool boolean(bool flag) { return add(flag); }
    bool number_integer(std::int64_t number) { return add(number); }
    bool number_unsigned(std::uint64_t number) { return add(number); }
    bool number_float(double number, const std::string& /*text*/) { return add(number); }
    bool string(std::string& text) { return add(std::move(text)); }
    static bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }
    bool start_object(std::size_t /*size*/) { return open(Value::object()); }
    bool start_array(std::size_t /*size*/) { return open(Value::list()); }
    bool end_object() { return close(); }
    bool end_array() { return close(); }

    bool key(std::string& key) {
        auto& level = levels_.back();
        level.key_place = here();
        const auto [first, is_new] = level.key_lines.emplace(key, line_);
        level.repeated = !is_new;
        if (level.repeated) {
            diagnostics_.add(level.key_place, "the key {} is repeated. It is first on line {}", Value{key}.brief(),
                             first->second);
        }
        level.key = std::move(key);
        return true;
    }

    bool parse_error(std::size_t position, const std::string& /*token*/, const nlohmann::json::exception& error) {
        const std::string_view rest = std::string_view{text_}.substr(std::min(position - 1, text_.size()));
        std::string_view reason = error.what();
        for (const std::string_view preamble : {"] ", " - "}) {
            if (const auto found = reason.find(preamble); found != std::string_view::npos) {
                reason.remove_prefix(found + preamble.size());
            }
        }
        reason = reason.substr(0, reason.find("; last read"));
        std::string_view advice;
        if (rest.starts_with("\u201C") || rest.starts_with("\u201D") || rest.starts_with('\'')) {
            advice = R"( Use straight double quotes: ".)";
        } else if (reason.find("end of input") != std::string_view::npos && rest.empty()) {
            advice = " Is a } or ] missing?";
        } else if (const auto on_number = advice_on_number(std::string_view{text_}.substr(0, position));
                   !on_number.empty()) {
            advice = on_number;
        } else if (reason.ends_with("expected '}'") || reason.ends_with("expected ']'")) {
            advice = " Is a comma missing before this?";
        } else if (reason == "invalid literal") {
            advice = " Keys and text need double quotes, as does a number with a unit; true and false are lower case.";
        } else if (reason.find("backslash") != std::string_view::npos) {
            advice = " Write paths with /.";
        }
        throw Invalid{here(), "not valid JSON: {}.{}", reason, advice};
    }

private:
    struct Level {
        Value container;
        std::string key;
        Place key_place;
        bool repeated = false;
        std::unordered_map<std::string, std::uint32_t> key_lines;
    };

    /// The line of the last byte read. A newline counts as part of the line that it ends.
    Place here() {
        const auto read = static_cast<std::size_t>(stream_.pubseekoff(0, std::ios::cur, std::ios::in));
        for (; counted_ + 1 < read; ++counted_) {
            line_ += text_[counted_] == '\n' ? 1 : 0;
        }
        return {origin_, line_};
    }

    bool open(Value container) {
        if (levels_.size() == max_json_depth) {
            throw Invalid{here(), "lists and objects are nested more than {} deep", max_json_depth};
        }
        container.place = here();
        levels_.emplace_back().container = std::move(container);
        return true;
    }

    bool close() {
        Value container = std::move(levels_.back().container);
        levels_.pop_back();
        return attach(std::move(container));
    }

    bool add(Value value) {
        value.place = here();
        return attach(std::move(value));
    }

    bool attach(Value value) {
        if (const std::size_t most = origin_ ? max_json_values : max_values_of_a_message; ++values_ > most) {
            throw Invalid{here(), "there are more than {} values", most};
        }
        if (levels_.empty()) {
            root_ = std::move(value);
        } else if (auto& level = levels_.back(); level.container.is_list()) {
            level.container.push(std::move(value));
        } else if (!level.repeated) {
            value.place = level.key_place;
            level.container.add(std::move(level.key), std::move(value));
        }
        return true;
    }

    const std::string& text_;
    std::streambuf& stream_;
    std::shared_ptr<const Origin> origin_;
    Diagnostics& diagnostics_;
    std::vector<Level> levels_;
    Value root_;
    std::size_t values_ = 0;
    std::size_t counted_ = 0;
    std::uint32_t line_ = 1;
};

}  // namespace

Value parse_json(std::string text, std::shared_ptr<const Origin> origin, Diagnostics& diagnostics) {
    blank_out_extras(text, origin);
    if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
        throw Invalid{{origin, 0}, "there is nothing in it"};
    }
    std::istringstream stream{text};
    TreeBuilder builder{text, *stream.rdbuf(), std::move(origin), diagnostics};
    nlohmann::json::sax_parse(stream, &builder);
    return builder.result();
}

Value parse_json(std::string text) {
    Diagnostics diagnostics;
    Value value = parse_json(std::move(text), nullptr, diagnostics);
    diagnostics.throw_if_any();
    return value;
}

std::string quote(const std::string& text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace daqling
