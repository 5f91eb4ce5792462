#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "daqling_core/config/units.hpp"
#include "daqling_core/module/context.hpp"

namespace daqling {

/// The folders that a recorder writes into, and how much room they have. Each is known by its place in the setting.
class Directories {
public:
    /// Makes the run's folder in each of `parents`; without any, it is the run's own folder. Throws if one holds a file
    /// of this recorder already.
    Directories(const std::vector<std::filesystem::path>& parents, std::optional<Size> floor, Context& context);

    /// Where the next file goes: the next in turn that is above its floor. A replica takes turns among its own share,
    /// and uses the others only when those are full.
    [[nodiscard]] std::optional<std::size_t> next();
    /// Any that still has its reserve, for what is under way when the run must end.
    [[nodiscard]] std::optional<std::size_t> last_resort() const;
    /// Never uses that one again in this run.
    void give_up(std::size_t index) { all_.at(index).given_up = true; }

    /// Looks at the disk again. `spare` bytes of it are set aside for an open file, and so count as free.
    void measure(std::size_t index, std::uint64_t spare = 0);

    [[nodiscard]] std::size_t size() const { return all_.size(); }
    [[nodiscard]] const std::filesystem::path& folder(std::size_t index) const { return all_.at(index).folder; }
    /// The bytes above the floor, as last measured.
    [[nodiscard]] std::uint64_t room(std::size_t index) const;
    /// The same for all, with each disk counted once.
    [[nodiscard]] std::uint64_t room() const;
    /// Whether a quarter of the floor is left, which is kept for the report and the logs.
    [[nodiscard]] bool has_reserve(std::size_t index) const;
    /// Such as "/data/run000001 has 3 MiB free, and the floor is 256 MiB".
    [[nodiscard]] std::string describe(std::size_t index) const;
    [[nodiscard]] std::string describe() const;

private:
    struct Directory {
        std::filesystem::path folder;
        bool is_own = true;
        dev_t disk = 0;
        std::uint64_t floor = 0;
        std::uint64_t free = 0;
        bool given_up = false;
    };

    void add(std::filesystem::path folder, std::optional<Size> floor);

    Context& context_;
    std::vector<Directory> all_;
    std::size_t turn_ = 0;
};

}  // namespace daqling
