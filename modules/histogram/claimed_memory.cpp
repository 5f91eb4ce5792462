#include "modules/histogram/claimed_memory.hpp"

#include <sys/mman.h>

#include <fstream>
#include <limits>
#include <optional>

#include "daqling_core/config/units.hpp"

namespace daqling::histogram {
namespace {

constexpr std::uint64_t claimed_at_once = 64U << 20U;
constexpr Duration longest_claim = std::chrono::seconds{3};

/// The number that follows `key` at the start of a line.
std::optional<std::uint64_t> number_in(const std::filesystem::path& path, std::string_view key = "") {
    std::ifstream file{path};
    for (std::string word; !key.empty() && file >> word && word != key;) {
        file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    }
    std::uint64_t number = 0;
    return file >> number ? std::optional{number} : std::nullopt;
}

/// The least room under the limit of this process's control group, and of those above it.
std::uint64_t room_in_control_groups() {
    const std::filesystem::path root = "/sys/fs/cgroup";
    std::uint64_t room = number_in(root / "memory/memory.limit_in_bytes").value_or(~std::uint64_t{0});
    std::ifstream groups{"/proc/self/cgroup"};
    std::string line;
    while (std::getline(groups, line) && !line.starts_with("0::")) {
    }
    std::filesystem::path folder = root.parent_path();
    for (const auto& name : root.filename() / line.erase(0, std::size("0::"))) {
        folder /= name;
        if (const auto limit = number_in(folder / "memory.max")) {
            const auto used = [&](std::string_view key) { return number_in(folder / "memory.stat", key).value_or(0); };
            room = std::min(room, *limit - std::min(*limit, used("anon") + used("shmem")));
        }
    }
    return room;
}

std::uint64_t spare_memory() {
    const auto kilobytes = number_in("/proc/meminfo", "MemAvailable:");
    return std::min(kilobytes ? *kilobytes * 1024 : ~std::uint64_t{0}, room_in_control_groups());
}

}  // namespace

Mapping claim_memory(std::uint64_t bytes, std::string_view purpose) {
    const auto refusal = [&](std::string_view obstacle) {
        return Error{R"({} needs {} of memory, but {}. Lower "channels", "classes" or "bins")", purpose,
                     Size{bytes}.text(), obstacle};
    };
    Mapping memory;
    try {
        memory = Mapping{round_up(bytes, page_bytes)};
    } catch (const Error& error) {
        throw refusal(fmt::format("the system refuses ({})", error.what()));
    }
    memory.use_huge_pages();
    const auto deadline = Clock::now() + longest_claim;
    for (std::uint64_t claimed = 0; claimed < bytes && Clock::now() < deadline; claimed += claimed_at_once) {
        // It looks each time, because other tables are being claimed too.
        if (const std::uint64_t spare = spare_memory(); spare < bytes - claimed) {
            throw refusal(fmt::format("only {} is free", Size{claimed + spare}.text()));
        }
        (void)::madvise(memory.data() + claimed, std::min(claimed_at_once, bytes - claimed), MADV_POPULATE_WRITE);
    }
    return memory;
}

}  // namespace daqling::histogram
