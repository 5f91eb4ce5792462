#include "daqling_core/node/workspace.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

constexpr std::string_view name_template = "daqling-XXXXXX";
constexpr std::string_view lock_name = "daqling.lock";

/// Whether somebody locks one of the first `count` bytes, or any for 0. Empty unless it is a workspace of this user.
std::optional<bool> is_locked(const std::filesystem::path& folder, std::uint32_t count) {
    const std::string name = folder.filename();
    struct stat status{};
    if (name.size() != name_template.size() || !name.starts_with("daqling-") || ::lstat(folder.c_str(), &status) != 0 ||
        !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
        return std::nullopt;
    }
    try {
        return File{folder / lock_name, O_RDWR}.locked_by_another(0, count);
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// A workspace gets its lock file already locked, so one that nobody has locked is dead.
bool is_left_behind(const std::filesystem::path& folder) { return !is_locked(folder, 0).value_or(true); }

}  // namespace

Workspace Workspace::create(const std::filesystem::path& parent) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{parent, ignored}) {
        if (is_left_behind(entry.path())) {
            std::filesystem::remove_all(entry.path(), ignored);
        }
    }
    std::string name = parent / name_template;
    if (::mkdtemp(name.data()) == nullptr) {
        throw Error{"cannot make a folder for shared memory in {}: {}", parent.string(), system_message()};
    }
    const std::filesystem::path folder = name;
    File lock{folder / "new.lock", O_RDWR | O_CREAT | O_EXCL, 0600};
    if (!lock.try_lock(0)) {
        throw Error{"cannot lock {}: {}", lock.path().string(), system_message()};
    }
    std::filesystem::rename(lock.path(), folder / lock_name);
    return {folder, std::move(lock), true};
}

Workspace Workspace::join(const std::filesystem::path& folder, std::uint32_t node) {
    File lock{folder / lock_name, O_RDWR};
    if (!lock.try_lock(node + 1)) {
        throw Error{"node {} of {} is already running", node, folder.string()};
    }
    return {folder, std::move(lock), false};
}

std::vector<std::filesystem::path> Workspace::list(const std::filesystem::path& parent) {
    std::vector<std::filesystem::path> folders;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{parent, ignored}) {
        if (is_locked(entry.path(), 1).value_or(false)) {
            folders.push_back(entry.path());
        }
    }
    return folders;
}

Workspace::~Workspace() { remove(); }

void Workspace::remove() {
    if (std::exchange(owner_, false)) {
        std::error_code ignored;
        std::filesystem::remove_all(folder_, ignored);
    }
}

}  // namespace daqling
