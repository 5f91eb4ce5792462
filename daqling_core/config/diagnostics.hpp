#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daqling_core/config/value.hpp"

namespace daqling {

/// Everything that is wrong with a topology, a line for each fault.
class ConfigError : public Error {
public:
    explicit ConfigError(const std::string& lines) : Error{"{}", lines} {}
};

/// Collects faults, so that the user hears of all of them at once.
class Diagnostics {
public:
    template <typename... Args>
    void add(const Place& place, fmt::format_string<Args...> format, Args&&... args) {
        add_line(place, fmt::format(format, std::forward<Args>(args)...));
    }

    /// Runs `read`. If that throws `Invalid`, notes `subject` followed by its message, and returns false.
    template <typename Read>
    bool attempt(std::string_view subject, Read read) {
        try {
            read();
            return true;
        } catch (const Invalid& invalid) {
            add(invalid.place(), "{} {}", subject, invalid.what());
            return false;
        }
    }

    /// Notes each key of `object` that is not `known`, as: `subject` has no `noun` "key". Did you mean...?
    void check_keys(const Value& object, const std::vector<std::string>& known, std::string_view subject,
                    std::string_view noun = "key");

    [[nodiscard]] std::size_t count() const { return count_; }
    /// Whether there are more faults than will be shown, so that looking for more is wasted.
    [[nodiscard]] bool full() const { return count_ > most_shown; }
    /// Throws `ConfigError` if there are faults.
    void throw_if_any();

private:
    static constexpr std::size_t most_shown = 100;

    struct Fault {
        Place place;
        std::string message;
    };

    void add_line(const Place& place, std::string message);

    std::vector<Fault> faults_;
    std::size_t count_ = 0;
};

/// ` Did you mean "x"?` if one of `known` is close to `word`. Otherwise a sentence that lists a few of them.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

/// Throws `Invalid` for the first key of `object` that is not `known`.
void require_known_keys(const Value& object, const std::vector<std::string>& known);

}  // namespace daqling
