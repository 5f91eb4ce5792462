#include "daqling_core/config/diagnostics.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "daqling_core/config/json.hpp"

namespace daqling {
namespace {

std::string lower(std::string_view text) {
    std::string result{text};
    std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
    return result;
}

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn one word into the other.
std::size_t typing_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> older(b.size() + 1);
    std::vector<std::size_t> previous(b.size() + 1);
    std::vector<std::size_t> current(b.size() + 1);
    std::iota(current.begin(), current.end(), 0);
    for (std::size_t i = 1; i <= a.size(); ++i) {
        older.swap(previous);
        previous.swap(current);
        current[0] = i;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            current[j] =
                std::min({previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                current[j] = std::min(current[j], older[j - 2] + 1);
            }
        }
    }
    return current[b.size()];
}

}  // namespace

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
    constexpr std::size_t longest_word = 100;
    constexpr std::size_t most_listed = 20;
    // In pairs of letters. It is enough for 10,000 names of 15 letters, and a hundred faults take a second or two.
    constexpr std::size_t most_effort = 3'000'000;
    constexpr std::size_t effort_to_begin = 30;
    const std::string typed = lower(word.substr(0, longest_word));
    const std::size_t tolerance = std::max<std::size_t>(1, (typed.size() + 1) / 3);

    const std::string* nearest = nullptr;
    std::size_t best = tolerance + 1;
    std::size_t effort = 0;
    for (const auto& name : known) {
        const std::string candidate = lower(std::string_view{name}.substr(0, longest_word));
        effort += (typed.size() + 1) * (candidate.size() + 1) + effort_to_begin;
        if (effort > most_effort) {
            break;
        }
        std::size_t distance = typing_distance(typed, candidate);
        if (std::min(typed.size(), candidate.size()) >= 3 &&
            (candidate.find(typed) != std::string::npos || typed.find(candidate) != std::string::npos)) {
            distance = std::min(distance, tolerance);
        }
        if (distance < best) {
            best = distance;
            nearest = &name;
        }
    }
    if (nearest != nullptr) {
        return fmt::format(" Did you mean {}?", quote(*nearest));
    }
    std::string list;
    for (std::size_t i = 0; i < std::min(known.size(), most_listed); ++i) {
        list += (i == 0 ? "" : ", ") + quote(known[i]);
    }
    return known.empty() ? "" : fmt::format(" Choose from {}{}.", list, known.size() > most_listed ? ", .." : "");
}

void require_known_keys(const Value& object, const std::vector<std::string>& known) {
    for (const auto& [key, value] : object.as_object()) {
        if (std::ranges::find(known, key) == known.end()) {
            throw Invalid{value.place, "has no key {}.{}", Value{key}.brief(), suggest(key, known)};
        }
    }
}

void Diagnostics::check_keys(const Value& object, const std::vector<std::string>& known, std::string_view subject,
                             std::string_view noun) {
    for (const auto& [key, value] : object.as_object()) {
        if (!full() && std::ranges::find(known, key) == known.end()) {
            add(value.place, "{} has no {} {}.{}", subject, noun, Value{key}.brief(), suggest(key, known));
        }
    }
}

void Diagnostics::add_line(const Place& place, std::string message) {
    if (!message.ends_with('.') && !message.ends_with('?')) {
        message += '.';
    }
    if (++count_ <= most_shown && !place.stand_in) {
        faults_.push_back({place, std::move(message)});
    }
}

void Diagnostics::throw_if_any() {
    if (faults_.empty()) {
        return;
    }
    std::ranges::stable_sort(faults_, {}, [](const Fault& fault) {
        return std::pair{fault.place.origin ? fault.place.origin->name : "", fault.place.line};
    });
    std::string lines;
    for (const auto& fault : faults_) {
        lines += (lines.empty() ? "" : "\n") + fault.place.locate(fault.message);
    }
    throw ConfigError{full() ? lines + "\nThere are more faults than these." : lines};
}

}  // namespace daqling
