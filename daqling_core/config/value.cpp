#include "daqling_core/config/value.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "daqling_core/config/json.hpp"

namespace daqling {

std::string Place::locate(std::string_view message) const {
    if (!origin) {
        return std::string{message};
    }
    return line == 0 ? fmt::format("{}: {}", origin->name, message)
                     : fmt::format("{}:{}: {}", origin->name, line, message);
}

Value::Value() = default;
Value::Value(bool flag) : data_{flag} {}
Value::Value(std::int64_t number) : data_{number} {}
Value::Value(std::uint64_t number) : data_{number} {}
Value::Value(double number) : data_{number} {}
Value::Value(std::string text) : data_{std::move(text)} {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value Value::list(List items) {
    Value value;
    value.data_ = std::move(items);
    return value;
}

Value Value::object(Members members) {
    Value value;
    value.data_ = std::move(members);
    return value;
}

Value Value::object() { return object({}); }

bool Value::is_number() const {
    return std::holds_alternative<std::int64_t>(data_) || std::holds_alternative<std::uint64_t>(data_) ||
           std::holds_alternative<double>(data_);
}

void Value::refuse(std::string_view wanted) const { throw Invalid{place, "must be {}, not {}", wanted, brief()}; }

bool Value::as_bool() const {
    if (!is_bool()) {
        refuse("true or false");
    }
    return std::get<bool>(data_);
}

double Value::as_number() const {
    if (!is_number()) {
        refuse("a number");
    }
    const auto* real = std::get_if<double>(&data_);
    return real != nullptr ? *real : static_cast<double>(whole_number(-HUGE_VALL, HUGE_VALL));
}

long double Value::whole_number(long double least, long double most) const {
    long double number = 0;
    if (const auto* integer = std::get_if<std::int64_t>(&data_)) {
        number = static_cast<long double>(*integer);
    } else if (const auto* natural = std::get_if<std::uint64_t>(&data_)) {
        number = static_cast<long double>(*natural);
    } else if (const auto* real = std::get_if<double>(&data_); real != nullptr && std::trunc(*real) == *real) {
        number = *real;
    } else {
        refuse("a whole number");
    }
    if (number < least) {
        refuse(fmt::format("at least {:.0f}", least));
    }
    if (number > most) {
        refuse(fmt::format("at most {:.0f}", most));
    }
    return number;
}

const std::string& Value::as_text() const {
    if (!is_text()) {
        refuse("text in quotes");
    }
    return std::get<std::string>(data_);
}

const Value::List& Value::as_list() const {
    if (!is_list()) {
        refuse("a list in [ ]");
    }
    return std::get<List>(data_);
}

Value::List& Value::as_list() { return const_cast<List&>(std::as_const(*this).as_list()); }

const Value::Members& Value::as_object() const {
    if (!is_object()) {
        refuse("an object in { }");
    }
    return std::get<Members>(data_);
}

Value::Members& Value::as_object() { return const_cast<Members&>(std::as_const(*this).as_object()); }

std::filesystem::path Value::as_path() const {
    std::string text = as_text();
    if (text.empty() || text.find('\0') != std::string::npos) {
        refuse("a path");
    }
    if (const char* home = ::secure_getenv("HOME"); home != nullptr && (text == "~" || text.starts_with("~/"))) {
        text.replace(0, 1, home);
    }
    const auto path = (place.origin ? place.origin->folder : std::filesystem::current_path()) / text;
    std::error_code error;
    // In JSON, "runs\test" has a tab in it.
    if (!text.starts_with('/') && text.find_first_of("\b\f\n\r\t") != std::string::npos && !exists(path, error)) {
        refuse("a path with / between its folders");
    }
    auto resolved = std::filesystem::weakly_canonical(path, error);
    return error ? path : resolved;
}

const Value* Value::find(std::string_view key) const {
    const auto& members = as_object();
    const auto found = std::ranges::find(members, key, &Member::key);
    return found == members.end() ? nullptr : &found->value;
}

Value* Value::find(std::string_view key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

const Value& Value::at(std::string_view key) const {
    const Value* member = find(key);
    if (member == nullptr) {
        throw Invalid{place, R"(needs "{}")", key};
    }
    return *member;
}

Value& Value::set(std::string_view key, Value value) {
    if (Value* member = find(key)) {
        return *member = std::move(value);
    }
    add(std::string{key}, std::move(value));
    return as_object().back().value;
}

void Value::add(std::string key, Value value) { as_object().push_back({std::move(key), std::move(value)}); }

void Value::push(Value item) { as_list().push_back(std::move(item)); }

std::string Value::dump(bool indented) const {
    std::string text;
    dump_to(text, indented ? std::optional<std::size_t>{0} : std::nullopt);
    return text;
}

void Value::dump_to(std::string& text, std::optional<std::size_t> depth) const {
    const auto is_scalar = [](const Value& item) { return !item.is_list() && !item.is_object(); };
    if (is_list() ? std::ranges::all_of(as_list(), is_scalar) : is_object() && as_object().empty()) {
        depth.reset();
    }
    const auto inner = depth ? std::optional{*depth + 1} : std::nullopt;
    const auto new_line = [](std::optional<std::size_t> level) {
        return level ? "\n" + std::string(2 * *level, ' ') : std::string{};
    };
    std::string separator = new_line(inner);
    const auto separate = [&] { text += std::exchange(separator, depth ? "," + new_line(inner) : ", "); };

    std::visit(
        [&]<typename T>(const T& data) {
            if constexpr (std::same_as<T, std::monostate>) {
                text += "null";
            } else if constexpr (std::same_as<T, std::string>) {
                text += quote(data);
            } else if constexpr (std::same_as<T, List>) {
                text += '[';
                for (const auto& item : data) {
                    separate();
                    item.dump_to(text, inner);
                }
                text += new_line(depth) + ']';
            } else if constexpr (std::same_as<T, Members>) {
                text += '{';
                for (const auto& [key, value] : data) {
                    separate();
                    text += quote(key) + ": ";
                    value.dump_to(text, inner);
                }
                text += new_line(depth) + '}';
            } else if constexpr (std::same_as<T, double>) {
                text += std::isfinite(data) ? fmt::format("{}", data) : "null";
            } else {
                text += fmt::format("{}", data);
            }
        },
        data_);
}

std::string Value::brief() const {
    if (is_list()) {
        return "a list";
    }
    if (is_object()) {
        return "an object";
    }
    constexpr std::size_t longest = 60;
    return is_text() && as_text().size() > longest ? quote(as_text().substr(0, longest) + "...") : dump();
}

}  // namespace daqling
