#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "daqling_core/module/registry.hpp"
#include "test/bench/contest.hpp"
#include "test/bench/temporary_folder.hpp"

namespace daqling::bench {
namespace {

constexpr std::uint32_t payload_bytes = 7200;
constexpr std::uint64_t recorders_ring_bytes = 64U << 20U;
// The recorder's own.
constexpr std::uint64_t write_bytes = 1U << 20U;
constexpr int writes_in_flight = 8;

/// Random, as a disk may make less work of zeros.
std::shared_ptr<Ring> make_noisy_ring() {
    auto ring = Ring::create({}, recorders_ring_bytes, 1);
    std::mt19937_64 noise{recorders_ring_bytes};
    std::ranges::generate(std::span{reinterpret_cast<std::uint64_t*>(ring->at(0)), recorders_ring_bytes / 8}, noise);
    return ring;
}

/// The real module, from the creation of its file until that is synced and closed. Between its steps, the ring is
/// filled with records whose payloads are there already, as fio's are.
double record(const ModuleType& type, std::uint64_t bytes, const std::filesystem::path& directory) {
    const TemporaryFolder folder{directory};
    const ModuleSpec spec{.name = "disk",
                          .type = type.name,
                          .inputs = {{.from = "source", .stream = {.max_payload = payload_bytes}, .cursor = 0}}};
    const RunInfo run{.number = 1, .folder = folder.path(), .topology = Value::object()};
    const auto status = Status::create({}, spec);
    const auto ring = make_noisy_ring();
    RingWriter writer{ring};
    Log log{spec.name, {}};
    Context::Driver driver{spec, run, *status, log};
    driver.connect_input(ring, nullptr);

    const std::uint64_t count = bytes / record_stride(payload_bytes);
    const auto start = Clock::now();
    auto module = type.create(type.defaults, driver.context());
    for (std::uint64_t sequence = 0; module;) {
        for (; sequence < count && writer.try_reserve(payload_bytes) != nullptr; ++sequence) {
            writer.commit({.size = payload_bytes, .sequence = sequence, .timestamp = sequence});
        }
        sequence < count ? writer.publish() : writer.finish(run.number);
        driver.begin_step();
        if (module->step(driver.context()).state == Progress::State::done) {
            module.reset();
        }
        driver.end_step();
    }
    const double seconds = to_seconds(Clock::now() - start);
    const ModuleSnapshot outcome = status->snapshot();
    if (outcome.count("recorded") != count || outcome.count("write_errors") > 0) {
        throw Error{"the recorder could not write its {} records in {}", count, directory.string()};
    }
    return static_cast<double>(count * payload_bytes) * 8e-9 / seconds;
}

/// Returns whether it could be started, and succeeded.
bool run_program(std::vector<std::string> words) {
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    pid_t child = 0;
    int status = 0;
    return ::posix_spawnp(&child, arguments.front(), nullptr, nullptr, arguments.data(), environ) == 0 &&
           ::waitpid(child, &status, 0) == child && status == 0;
}

/// The rate as fio gives it, which leaves out its start and the laying out of its file. Nothing if it cannot run.
std::optional<double> run_fio(std::uint64_t bytes, const std::filesystem::path& directory) {
    const TemporaryFolder folder{directory};
    const auto result = folder.path() / "result";
    // To fio, a colon in a path separates two.
    std::string file;
    for (const char letter : (folder.path() / "data").string()) {
        file += letter == ':' ? std::string{"\\:"} : std::string{letter};
    }
    if (!run_program({"fio", "--output-format=terse", "--terse-version=3", "--eta=never", "--output=" + result.string(),
                      "--name=peer", "--filename=" + file, "--ioengine=io_uring", "--direct=1", "--rw=write",
                      "--fallocate=native", "--end_fsync=1", fmt::format("--bs={}", write_bytes),
                      fmt::format("--iodepth={}", writes_in_flight), fmt::format("--size={}", bytes)})) {
        return std::nullopt;
    }
    constexpr int field_of_write_rate = 48;  // In KiB/s.
    std::ifstream fields{result};
    std::string field;
    for (int index = 0; index < field_of_write_rate; ++index) {
        std::getline(fields, field, ';');
    }
    return fields ? std::optional{std::stod(field) * 1024 * 8e-9} : std::nullopt;
}

}  // namespace

void bench_recorder(const Options& options) {
    const std::filesystem::path directory = options.directory;
    const auto wanted = static_cast<std::uint64_t>(options.seconds * 0x1p32);
    const std::uint64_t bytes = round_up(std::min(wanted, space(directory).available / 4) + 1, write_bytes);
    const Registry registry;
    std::vector<Contestant> contestants{
        {"recorder", [&] { return record(registry.at("recorder"), bytes, directory); }}};
    if (run_fio(write_bytes, directory)) {
        const auto measure = [&] {
            const auto rate = run_fio(bytes, directory);
            return rate ? *rate : throw Error{"fio failed in {}", directory.string()};
        };
        contestants.push_back({"fio, io_uring, O_DIRECT", measure, 0.9});
    } else {
        print_line(Value::object({{"note",
                                   "The recorder has no peer here: fio is not installed, or is refused "
                                   "io_uring or O_DIRECT."}}));
    }
    hold_contest("recorder, with checksums, 7200 B", "Gb/s", contestants, options);
}

}  // namespace daqling::bench
