#include "daqling_core/control/run_folder.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "daqling_core/config/json.hpp"
#include "daqling_core/platform/file.hpp"

namespace daqling {
namespace {

constexpr std::string_view bookkeeping_name = ".last_run";

std::uint64_t leading_number(std::string_view text) {
    std::uint32_t number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
}

std::uint64_t highest_number(const std::filesystem::path& output) {
    std::string noted;
    std::ifstream{output / bookkeeping_name} >> noted;
    std::uint64_t highest = leading_number(noted);
    for (const auto& entry : std::filesystem::directory_iterator{output}) {
        // An archive such as run000007.tar counts too.
        if (const std::string name = entry.path().filename(); name.starts_with("run")) {
            highest = std::max(highest, leading_number(std::string_view{name}.substr(3)));
        }
    }
    return highest;
}

}  // namespace

RunInfo create_run_folder(const std::filesystem::path& output, const Value& topology, std::uint64_t above) {
    if (!parse_json(quote(output)).is(output.native())) {
        throw Error{"cannot make a run's folder in {}: its name is not UTF-8", output.string()};
    }
    try {
        std::filesystem::create_directories(output);
        RunInfo run{.number = std::max(above, highest_number(output)), .topology = topology};
        do {
            run.folder = std::filesystem::canonical(output) / fmt::format("run{:06}", ++run.number);
        } while (!std::filesystem::create_directory(run.folder));
        replace_file(output / bookkeeping_name, fmt::format("{}\n", run.number));
        std::filesystem::create_directory(run.folder / "logs");
        replace_file(run.folder / "topology.json", topology.dump(true) + '\n');
        return run;
    } catch (const std::filesystem::filesystem_error& error) {
        throw Error{"cannot make a run's folder in {}: {}", output.string(), error.code().message()};
    }
}

}  // namespace daqling
