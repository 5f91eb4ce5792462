#include "daqling_core/control/run_folder.hpp"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <set>

#include "daqling_core/config/json.hpp"

namespace daqling {
namespace {

constexpr std::string_view bookkeeping_name = ".last_run";
/// Far behind the end of the file, because on SMB a lock keeps readers out.
constexpr std::uint32_t locked_byte = 1U << 30U;
constexpr off_t least_room_for_a_report = 256 << 10;

std::uint64_t leading_number(std::string_view text) {
    std::uint32_t number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
}

/// The lock comes first, so that a topology that can be read and is not locked is that of a run that is over.
File write_and_lock(const std::filesystem::path& path, std::string_view content) {
    File file{path, O_WRONLY | O_CREAT | O_EXCL};
    (void)file.try_lock(locked_byte);  // A file system without locks is no reason to take no data.
    file.write_at(0, std::as_bytes(std::span{content}));
    file.sync();
    return file;
}

/// The room lies behind the end of the topology, where no listing or copy sees it. Not every file system can do that.
void set_room_aside(const File& topology) {
    const auto size = static_cast<off_t>(topology.size());
    (void)::fallocate(topology.descriptor(), FALLOC_FL_KEEP_SIZE, size, least_room_for_a_report + 8 * size);
}

void furnish(RunFolder& run) {
    try {
        replace_file(run.folder.parent_path() / bookkeeping_name, fmt::format("{}\n", run.number));
        std::filesystem::create_directory(run.folder / "logs");
        run.sign_of_life = write_and_lock(run.folder / "topology.json", run.topology.dump(true) + '\n');
        set_room_aside(run.sign_of_life);
    } catch (const std::exception&) {
        // Or it would pass for a run whose controller has died.
        std::error_code ignored;
        std::filesystem::remove_all(run.folder, ignored);
        throw;
    }
}

}  // namespace

std::uint64_t highest_run_number(const std::filesystem::path& output) {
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

RunFolder create_run_folder(const std::filesystem::path& output, const Value& topology, std::uint64_t above) {
    if (!parse_json(quote(output)).is(output.native())) {
        throw Error{"cannot make a run's folder in {}: its name is not UTF-8", output.string()};
    }
    try {
        std::filesystem::create_directories(output);
        RunFolder run{{.number = std::max(above, highest_run_number(output)), .topology = topology}, {}};
        do {
            run.folder = std::filesystem::canonical(output) / run_folder_name(++run.number);
        } while (!std::filesystem::create_directory(run.folder));
        furnish(run);
        return run;
    } catch (const std::filesystem::filesystem_error& error) {
        throw Error{"cannot make a run's folder in {}: {}", output.string(), error.code().message()};
    }
}

void write_report(const std::filesystem::path& path, const Value& report) {
    const std::string text = report.dump(true) + '\n';
    const auto topology = path.parent_path() / "topology.json";
    std::error_code error;
    if (const auto size = file_size(topology, error); !error) {
        const auto started = last_write_time(topology, error);  // So the run list takes it, if it has no report.
        resize_file(topology, size, error);
        last_write_time(topology, started, error);
    }
    replace_file(path, text);
}

Value list_files(const Plan& plan, const std::filesystem::path& run_folder, std::span<const ModuleSnapshot> modules,
                 const std::string& host) {
    std::error_code ignored;
    std::set<std::filesystem::path> paths;
    const auto look_in = [&](const std::filesystem::path& folder, const std::string& prefix) {
        for (const auto& entry : std::filesystem::directory_iterator{folder, ignored}) {
            if (entry.is_regular_file(ignored) && entry.path().filename().native().starts_with(prefix)) {
                paths.insert(entry.path());
            }
        }
    };
    look_in(run_folder, "");
    paths.erase(run_folder / "topology.json");
    paths.erase(run_folder / "hosts.json");
    paths.erase(run_folder / "report.json");
    paths.erase(run_folder / "notes.jsonl");  // It grows after the run.
    for (std::size_t index = 0; index < modules.size(); ++index) {
        for (const auto& folder : modules[index].folders) {
            if (folder != run_folder) {
                look_in(folder, plan.modules[index].spec.name + ".");  // Another system may use that folder too.
            }
        }
    }
    Value files = Value::list();
    for (const auto& path : paths) {
        files.push(Value::object({{"path", (path.parent_path() == run_folder ? path.filename() : path).string()},
                                  {"host", host},
                                  {"bytes", std::uint64_t{std::filesystem::file_size(path, ignored)}}}));
    }
    return files;
}

}  // namespace daqling
