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

/// Whoever removes a dead workspace holds this. It is beyond the bytes of the nodes.
constexpr std::uint32_t byte_of_the_remover = 1U << 30U;

/// Empty unless it is a workspace of this user.
std::optional<File> open_lock(const std::filesystem::path& folder) {
    const std::string name = folder.filename();
    struct stat status{};
    if (name.size() != name_template.size() || !name.starts_with("daqling-") || ::lstat(folder.c_str(), &status) != 0 ||
        !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
        return std::nullopt;
    }
    try {
        return File{folder / lock_name, O_RDWR};
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// The lock goes last. Without it, nobody could tell that the rest is dead, should this process die halfway.
void remove_folder(const std::filesystem::path& folder) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{folder, ignored}) {
        if (entry.path().filename() != lock_name) {
            std::filesystem::remove_all(entry.path(), ignored);
        }
    }
    std::filesystem::remove_all(folder, ignored);
}

}  // namespace

void Workspace::remove_if_dead(const std::filesystem::path& folder, const LastLook& last_look) {
    // A workspace gets its lock file already locked, so one that nobody has locked is dead.
    const auto lock = open_lock(folder);
    if (!lock || lock->locked_by_another(0, 0) || !lock->try_lock(byte_of_the_remover)) {
        return;
    }
    if (last_look) {
        last_look(folder);
    }
    remove_folder(folder);
}

Workspace Workspace::create(const std::filesystem::path& parent, const LastLook& last_look) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{parent, ignored}) {
        remove_if_dead(entry.path(), last_look);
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
        if (const auto lock = open_lock(entry.path()); lock && lock->locked_by_another(0)) {
            folders.push_back(entry.path());
        }
    }
    return folders;
}

Workspace::~Workspace() { remove(); }

void Workspace::remove() {
    if (std::exchange(owner_, false)) {
        remove_folder(folder_);
    }
}

}  // namespace daqling
