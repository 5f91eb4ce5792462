#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "daqling_core/platform/file.hpp"

namespace daqling {

/// The private folder, in shared memory, that holds a system's rings, status blocks and sockets on one host.
/// Locks on one file in it show which of the system's processes are alive.
class Workspace {
public:
    using LastLook = std::function<void(const std::filesystem::path& folder)>;

    /// Makes a new one for a controller, who removes it again by destroying this object. It first removes any in
    /// `parent` that were left behind by this user's dead systems.
    static Workspace create(const std::filesystem::path& parent, const LastLook& last_look = {});
    /// Removes it after a `last_look`, if it is this user's and none of its processes is alive. Of several that try at
    /// once, one does it.
    static void remove_if_dead(const std::filesystem::path& folder, const LastLook& last_look);
    /// Joins one as the node with this number.
    static Workspace join(const std::filesystem::path& folder, std::uint32_t node);
    /// The folders in `parent` of this user's systems whose controllers are alive.
    static std::vector<std::filesystem::path> list(const std::filesystem::path& parent);

    Workspace(const Workspace&) = delete;
    Workspace& operator=(const Workspace&) = delete;
    ~Workspace();

    [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
    [[nodiscard]] std::filesystem::path ring(const std::string& module) const { return folder_ / (module + ".ring"); }
    [[nodiscard]] std::filesystem::path status(const std::string& module) const {
        return folder_ / (module + ".status");
    }

    [[nodiscard]] bool controller_alive() const { return lock_.locked_by_another(0); }
    [[nodiscard]] bool node_alive(std::uint32_t node) const { return lock_.locked_by_another(node + 1); }

    /// Does now what the controller's destructor would.
    void remove();

private:
    Workspace(std::filesystem::path folder, File lock, bool owner)
        : folder_{std::move(folder)}, lock_{std::move(lock)}, owner_{owner} {}

    std::filesystem::path folder_;
    File lock_;
    bool owner_;
};

}  // namespace daqling
