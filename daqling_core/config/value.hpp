#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "daqling_core/platform/error.hpp"

namespace daqling {

/// Where some text came from.
struct Origin {
    std::string name;              ///< As messages show it.
    std::filesystem::path folder;  ///< Absolute. The text's relative paths start here.
};

struct Place {
    std::shared_ptr<const Origin> origin;
    std::uint32_t line = 0;
    /// What stands here replaces something faulty, so there is no more to say about it.
    bool stand_in = false;

    /// "lab.json:14: " and the message; only the message for a value that nobody typed.
    [[nodiscard]] std::string locate(std::string_view message) const;
};

/// Something is wrong with what the user wrote at some place.
class Invalid : public Error {
public:
    template <typename... Args>
    Invalid(Place place, fmt::format_string<Args...> format, Args&&... args)
        : Error{format, std::forward<Args>(args)...}, place_{std::move(place)} {}

    [[nodiscard]] const Place& place() const { return place_; }

private:
    Place place_;
};

/// A JSON value that remembers where it was written. Objects keep their order.
///
/// Each `as_...` throws `Invalid` for a value of another type, with a message such as "must be text, not 5".
class Value {
public:
    struct Member;
    using List = std::vector<Value>;
    using Members = std::vector<Member>;

    Value();
    Value(bool flag);
    Value(std::int64_t number);
    Value(std::uint64_t number);
    Value(int number) : Value{std::int64_t{number}} {}
    Value(unsigned number) : Value{std::uint64_t{number}} {}
    Value(double number);
    Value(std::string text);
    Value(const char* text) : Value{std::string{text}} {}
    Value(const Value& other);
    Value(Value&& other) noexcept;
    Value& operator=(const Value& other);
    Value& operator=(Value&& other) noexcept;
    ~Value();

    static Value list(List items = {});
    static Value object(Members members);
    static Value object();

    template <typename Range>
    static Value list_of(const Range& items) {
        return list(List(items.begin(), items.end()));
    }

    [[nodiscard]] bool is_null() const { return std::holds_alternative<std::monostate>(data_); }
    [[nodiscard]] bool is_bool() const { return std::holds_alternative<bool>(data_); }
    [[nodiscard]] bool is_number() const;
    [[nodiscard]] bool is_text() const { return std::holds_alternative<std::string>(data_); }
    [[nodiscard]] bool is_list() const { return std::holds_alternative<List>(data_); }
    [[nodiscard]] bool is_object() const { return std::holds_alternative<Members>(data_); }
    [[nodiscard]] bool is(std::string_view text) const { return is_text() && as_text() == text; }

    [[nodiscard]] bool as_bool() const;
    [[nodiscard]] double as_number() const;
    [[nodiscard]] const std::string& as_text() const;
    [[nodiscard]] const List& as_list() const;
    [[nodiscard]] List& as_list();
    [[nodiscard]] const Members& as_object() const;
    [[nodiscard]] Members& as_object();
    /// Absolute: `~` is the home folder, and a relative path starts where the value was written.
    [[nodiscard]] std::filesystem::path as_path() const;

    /// `1e6` is a whole number too.
    template <std::integral T>
    [[nodiscard]] T as_integer(T least = std::numeric_limits<T>::min(), T most = std::numeric_limits<T>::max()) const {
        return static_cast<T>(whole_number(static_cast<long double>(least), static_cast<long double>(most)));
    }

    /// The member with this key, or null.
    [[nodiscard]] const Value* find(std::string_view key) const;
    [[nodiscard]] Value* find(std::string_view key);
    [[nodiscard]] const Value& at(std::string_view key) const;
    /// Replaces or adds a member.
    Value& set(std::string_view key, Value value);
    /// Adds a member whose key is known to be new, without a search.
    void add(std::string key, Value value);
    void push(Value item);

    /// JSON text, on one line unless `indented`.
    [[nodiscard]] std::string dump(bool indented = false) const;
    /// A few words for a message: the value itself, or "a list".
    [[nodiscard]] std::string brief() const;

    /// For a member of an object, the place of its key.
    Place place;

private:
    /// A long double holds every 64-bit integer exactly.
    [[nodiscard]] long double whole_number(long double least, long double most) const;
    [[noreturn]] void refuse(std::string_view wanted) const;
    void dump_to(std::string& text, std::optional<std::size_t> depth) const;

    std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string, List, Members> data_;
};

struct Value::Member {
    std::string key;
    Value value;
};

}  // namespace daqling
