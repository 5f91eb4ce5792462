#include "daqling_core/config/document.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <unordered_map>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/text_file.hpp"

namespace daqling {
namespace {

constexpr std::size_t max_expanded_bytes = 4 * max_text_file_bytes;
constexpr std::size_t max_bytes_of_all_files = 4 * max_text_file_bytes;

std::string unescape_pointer_step(std::string_view step) {
    std::string key;
    for (std::size_t at = 0; at < step.size(); ++at) {
        if (const std::string_view pair = step.substr(at, 2); pair == "~0" || pair == "~1") {
            key += step[++at] == '0' ? '~' : '/';
        } else {
            key += step[at];
        }
    }
    return key;
}

std::size_t count_values(const Value& value) {
    std::size_t count = 1;
    if (value.is_list()) {
        for (const auto& item : value.as_list()) {
            count += count_values(item);
        }
    } else if (value.is_object()) {
        for (const auto& member : value.as_object()) {
            count += count_values(member.value);
        }
    }
    return count;
}

class Resolver {
public:
    explicit Resolver(Diagnostics& diagnostics) : diagnostics_{diagnostics} {}

    const Value& load(const std::filesystem::path& path, const std::string& shown_as, const Place& named_at) {
        const auto known = by_path_.find(path);
        if (known != by_path_.end()) {
            return *known->second;
        }
        if (const auto faulty = faulty_.find(path); faulty != faulty_.end()) {
            throw Invalid{faulty->second};
        }
        std::string text;
        try {
            text = read_text_file(path);
        } catch (const Error& error) {
            throw Invalid{named_at, "{}", error.what()};
        }
        file_bytes_ += text.size();
        const Value* root = nullptr;
        try {
            root = &parse(std::move(text), {shown_as, path.parent_path()});
        } catch (const Invalid& invalid) {
            faulty_.emplace(path, invalid);
            throw;
        }
        file_values_ += count_values(*root);
        if (file_bytes_ > max_bytes_of_all_files || file_values_ > max_json_values) {
            diagnostics_.add(named_at, "with {}, the files have more than {} MiB or {} values together", shown_as,
                             max_bytes_of_all_files >> 20U, max_json_values);
            diagnostics_.throw_if_any();
        }
        by_path_[path] = root;
        return *root;
    }

    const Value& parse(std::string text, const Origin& origin) {
        const auto shared = std::make_shared<const Origin>(origin);
        return roots_[shared.get()] = parse_json(std::move(text), shared, diagnostics_);
    }

    Value expand(const Value& value, std::size_t depth) {
        if (depth > 2 * max_json_depth) {
            throw Invalid{value.place, R"("$ref" includes itself, or is nested more than {} deep)", max_json_depth};
        }
        charge(value.is_text() ? value.as_text().size() : 0, value.place);
        if (!value.is_list() && !value.is_object()) {
            return value;
        }
        Value result = value.is_list() ? Value::list() : expand_object(value, depth);
        if (value.is_list()) {
            for (const auto& item : value.as_list()) {
                result.push(expand(item, depth + 1));
            }
        }
        if (!result.place.origin) {
            result.place = value.place;
        }
        return result;
    }

private:
    void charge(std::size_t bytes, const Place& place) {
        expanded_bytes_ += sizeof(Value) + bytes;
        if (expanded_bytes_ > max_expanded_bytes) {
            throw Invalid{place, R"(with every "$ref" filled in, this takes more than {} MiB)",
                          max_expanded_bytes >> 20U};
        }
    }

    Value expand_object(const Value& object, std::size_t depth) {
        const Value* reference = object.find("$ref");
        const Value* target = nullptr;
        try {
            target = reference != nullptr ? &target_of(*reference) : nullptr;
        } catch (const Invalid& invalid) {
            diagnostics_.add(invalid.place(), "{}", invalid.what());
            if (diagnostics_.full()) {
                diagnostics_.throw_if_any();
            }
            Value stand_in;
            stand_in.place = {object.place.origin, object.place.line, true};
            return stand_in;
        }
        Value result = target != nullptr ? expand(*target, depth + 1) : Value::object();
        if (result.place.stand_in) {
            return result;
        }
        if (!result.is_object()) {
            if (object.as_object().size() > 1) {
                throw Invalid{object.place, R"("$ref" brings {}, so there can be no other key beside it)",
                              result.brief()};
            }
            return result;
        }
        result.place = object.place;
        std::unordered_map<std::string, std::size_t> included;
        if (object.as_object().size() > 1) {
            for (const auto& member : result.as_object()) {
                included.emplace(member.key, included.size());
            }
        }
        for (const auto& [key, member] : object.as_object()) {
            charge(key.size(), member.place);
            if (const auto overridden = included.find(key); overridden != included.end()) {
                result.as_object()[overridden->second].value = expand(member, depth + 1);
            } else if (&member != reference) {
                result.add(key, expand(member, depth + 1));
            }
        }
        return result;
    }

    /// A reference within what others bring is met many times, and to follow it may take system calls.
    const Value& target_of(const Value& reference) {
        const Value*& target = targets_[&reference];
        if (target == nullptr) {
            target = &follow(reference);
        }
        return *target;
    }

    const Value& step_into(const Value& parent, const std::string& step, const Value& reference) {
        constexpr std::size_t most_keys_compared = 10'000;
        std::vector<std::string> keys;
        if (parent.is_object()) {
            auto& members = members_[&parent];
            for (const auto& [key, member] : parent.as_object() | std::views::drop(std::ssize(members))) {
                members.emplace(key, &member);
            }
            if (const auto found = members.find(step); found != members.end()) {
                return *found->second;
            }
            std::ranges::transform(parent.as_object() | std::views::take(most_keys_compared), std::back_inserter(keys),
                                   &Value::Member::key);
        } else if (parent.is_list()) {
            std::size_t index = 0;
            const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), index);
            if (error == std::errc{} && *end == '\0' && index < parent.as_list().size()) {
                return parent.as_list()[index];
            }
        }
        throw Invalid{reference.place, R"("$ref" {} finds no {}.{})", reference.brief(), Value{step}.brief(),
                      suggest(step, keys)};
    }

    const Value& follow(const Value& reference) {
        if (!reference.is_text()) {
            throw Invalid{reference.place, R"("$ref" must be text such as "common.json#/tpg", not {})",
                          reference.brief()};
        }
        const std::string& text = reference.as_text();
        const auto hash = std::min(text.find('#'), text.size());
        if (text.find("://") < hash) {
            throw Invalid{reference.place, R"("$ref" names a URL, and only files are read. Save it as one)"};
        }
        const Value* target = &roots_.at(reference.place.origin.get());
        if (hash > 0) {
            Value file{text.substr(0, hash)};
            file.place = reference.place;
            const auto shown_as = std::filesystem::path{reference.place.origin->name}.parent_path() / file.as_text();
            target = &load(file.as_path(), shown_as.lexically_normal(), reference.place);
        }
        for (std::size_t from = hash + 1; from < text.size();) {
            const auto to = std::min(text.find('/', from), text.size());
            if (to > from) {
                target = &step_into(*target, unescape_pointer_step(text.substr(from, to - from)), reference);
            }
            from = to + 1;
        }
        return *target;
    }

    Diagnostics& diagnostics_;
    std::map<const Origin*, Value> roots_;
    std::map<std::filesystem::path, const Value*> by_path_;
    std::map<std::filesystem::path, Invalid> faulty_;
    std::unordered_map<const Value*, const Value*> targets_;
    /// Of the objects that references lead through, as a search in an object takes as long as that is large.
    std::unordered_map<const Value*, std::unordered_map<std::string_view, const Value*>> members_;
    std::size_t file_bytes_ = 0;
    std::size_t file_values_ = 0;
    std::size_t expanded_bytes_ = 0;
};

}  // namespace

Value load_document(const std::filesystem::path& path, Diagnostics& diagnostics) {
    if (path.empty()) {
        throw Invalid{{}, "the name of the file is empty"};
    }
    Resolver resolver{diagnostics};
    return resolver.expand(resolver.load(std::filesystem::absolute(path), path, {}), 0);
}

Value parse_document(std::string text, const Origin& origin, Diagnostics& diagnostics) {
    Resolver resolver{diagnostics};
    return resolver.expand(resolver.parse(std::move(text), origin), 0);
}

}  // namespace daqling
