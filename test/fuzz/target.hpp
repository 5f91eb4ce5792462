#pragma once

#include <filesystem>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "daqling_core/module/registry.hpp"
#include "test/fuzz/tape.hpp"

namespace daqling::fuzz {

using Seeds = std::vector<std::string>;

/// Defining one at namespace scope makes it known to the program.
struct Target {
    /// `run` refuses an input by throwing `Error`, and anything else that it throws is a fault. It must accept all
    /// of its seeds, so that it cannot go blind unnoticed.
    Target(const char* name, Seeds (*make_seeds)(), void (*run_input)(Tape)) noexcept;

    Seeds (*seeds)();
    void (*run)(Tape);
};

/// Ends the program with a fault, unless a property holds.
void require(bool holds, std::string_view detail = {}, std::source_location where = std::source_location::current());

/// For what must not be refused, once its input has been accepted.
template <typename Work>
auto surely(Work work, std::source_location where = std::source_location::current()) {
    try {
        return work();
    } catch (const Error& error) {
        require(false, error.what(), where);
        throw;
    }
}

/// For what the product itself calls under a catch of every exception, and answers with that one's words.
template <typename Work>
auto refusable(Work work) {
    try {
        return work();
    } catch (const std::exception& refusal) {
        throw Error{"{}", refusal.what()};
    }
}

/// What `read` accepts, `write` must turn into something that is read as the same.
template <typename Read, typename Write>
auto round_trip(const Value& value, Read read, Write write) {
    auto item = read(value);
    const std::string once = write(item).dump();
    const std::string twice = surely([&] { return write(read(parse_json(once))).dump(); });
    // Reading may change how a number is spelled, such as -0.
    require(once == twice || parse_json(once).dump() == twice, once + " became " + twice);
    return item;
}

template <typename Item>
Item round_trip(const Value& value) {
    return round_trip(value, Item::read, [](const Item& item) { return item.write(); });
}

/// The modules that come with the framework, all loaded. It loads no other.
const Registry& registry();

/// The content of each JSON file in a folder of `configs`.
Seeds configs_in(const std::filesystem::path& folder);

}  // namespace daqling::fuzz
