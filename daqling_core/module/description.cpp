#include "daqling_core/module/description.hpp"

#include <algorithm>
#include <span>

namespace daqling {

Setting::Setting(std::string name, std::string type, std::string help, Assign assign, Get get)
    : name_{std::move(name)},
      type_{std::move(type)},
      help_{std::move(help)},
      assign_{std::move(assign)},
      get_{std::move(get)} {}

Setting& Setting::required() {
    required_ = true;
    return *this;
}

Setting& Setting::existing_file() {
    existing_file_ = true;
    return *this;
}

Setting& Setting::at_least(double least) {
    least_ = least;
    return *this;
}

Setting& Setting::at_most(double most) {
    most_ = most;
    return *this;
}

Setting& Setting::one_of(std::vector<std::string> choices) {
    choices_ = std::move(choices);
    return *this;
}

Setting& Setting::or_word(std::string word) {
    word_ = std::move(word);
    return *this;
}

void Setting::read(const Value& value, std::any& settings) const {
    if (!word_.empty() && value.is(word_)) {
        assign_(settings, Value{});
        return;
    }
    const auto check_number = [&](const Value& number) {
        if (number.is_number() && least_ && number.as_number() < *least_) {
            throw Invalid{value.place, "must be at least {}, not {}", *least_, value.brief()};
        }
        if (number.is_number() && most_ && number.as_number() > *most_) {
            throw Invalid{value.place, "must be at most {}, not {}", *most_, value.brief()};
        }
    };
    const auto check_bounds = [&](const Value& given) {
        std::ranges::for_each(given.is_list() ? std::span{given.as_list()} : std::span{&given, 1}, check_number);
    };
    check_bounds(value);  // First, so that a fault names the declared bound and not that of the C++ type.
    try {
        assign_(settings, value);
    } catch (const Invalid& invalid) {
        if (word_.empty()) {
            throw;
        }
        throw Invalid{invalid.place(), R"({}. It may also be "{}")", invalid.what(), word_};
    }
    check_bounds(get_(settings));
    if (std::error_code error; existing_file_ && !value.is_null() && !is_regular_file(value.as_path(), error) &&
                               !is_directory(value.as_path(), error)) {
        throw Invalid{value.place, "names {}: {}", value.as_path().string(),
                      error ? error.message() : "not a plain file"};
    }
    if (!choices_.empty() && value.is_text() && std::ranges::find(choices_, value.as_text()) == choices_.end()) {
        throw Invalid{value.place, "cannot be {}.{}", value.brief(), suggest(value.as_text(), choices_)};
    }
}

Value Setting::write(const std::any& settings) const {
    Value value = get_(settings);
    return value.is_null() && !word_.empty() ? Value{word_} : value;
}

Value Setting::describe(const std::any& defaults) const {
    // The C++ type has limits of its own, which only reading a value shows.
    const auto type_takes = [&](const Value& value) {
        try {
            std::any scratch = defaults;
            assign_(scratch, value);
            return true;
        } catch (const std::exception&) {
            return false;
        }
    };
    unsigned bits = 8;
    while (type_ == "integer" && bits < 64 && type_takes(std::uint64_t{1} << bits)) {
        bits *= 2;
    }
    return Value::object({{"name", name_},
                          {"type", type_},
                          {"help", help_},
                          {"required", required_},
                          {"default", required_ ? Value{} : write(defaults)},
                          {"least", SettingType<std::optional<double>>::write(least_)},
                          {"most", SettingType<std::optional<double>>::write(most_)},
                          {"nullable", type_takes(Value{})},
                          {"signed", type_takes(-1)},
                          {"bits", type_ == "integer" ? Value{bits} : Value{}},
                          {"choices", Value::list_of(choices_)},
                          {"word", word_}});
}

std::any Declarations::read(const Value& given, const std::string& subject, std::string_view thing,
                            Diagnostics& diagnostics) const {
    std::any values = defaults;
    std::vector<std::string> names;
    std::ranges::transform(settings, std::back_inserter(names), &Setting::name);
    diagnostics.check_keys(given, names, subject, thing);
    for (const auto& setting : settings) {
        if (const Value* value = given.find(setting.name())) {
            diagnostics.attempt(fmt::format(R"({}: {} "{}")", subject, thing, setting.name()),
                                [&] { setting.read(*value, values); });
        } else if (setting.is_required()) {
            diagnostics.add(given.place, R"({} needs the {} "{}")", subject, thing, setting.name());
        }
    }
    return values;
}

Value Declarations::write_settings(const std::any& values) const {
    Value object = Value::object();
    for (const auto& setting : settings) {
        object.add(setting.name(), setting.write(values));
    }
    return object;
}

Value Declarations::describe_settings() const {
    Value list = Value::list();
    for (const auto& setting : settings) {
        list.push(setting.describe(defaults));
    }
    return list;
}

std::any Command::read_arguments(const Value& given) const {
    Diagnostics diagnostics;
    std::any arguments = read(given, fmt::format(R"(the command "{}")", name), "argument", diagnostics);
    diagnostics.throw_if_any();
    return arguments;
}

std::any ModuleType::read_settings(const Value& given, const std::string& module, Diagnostics& diagnostics) const {
    return read(given, fmt::format(R"(module "{}")", module), "setting", diagnostics);
}

const Command& ModuleType::command(const std::string& wanted) const {
    const auto found = std::ranges::find(commands, wanted, &Command::name);
    if (found == commands.end()) {
        std::vector<std::string> names;
        std::ranges::transform(commands, std::back_inserter(names), &Command::name);
        throw Error{"a {} has no command {}.{}", name, Value{wanted}.brief(), suggest(wanted, names)};
    }
    return *found;
}

Value ModuleType::describe() const {
    Value contents = Value::list();
    for (const auto content : accepts) {
        contents.push(name_of(content));
    }
    Value list = Value::list();
    for (const auto& each : commands) {
        list.push(Value::object({{"name", each.name}, {"help", each.help}, {"arguments", each.describe_settings()}}));
    }
    return Value::object({{"name", name},
                          {"summary", summary},
                          {"accepts", std::move(contents)},
                          {"settings", describe_settings()},
                          {"commands", std::move(list)}});
}

}  // namespace daqling
