#include "modules/recorder/directories.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <map>

namespace daqling {
namespace {

constexpr std::uint64_t usual_floor = 256U << 20U;
/// For a file system that does not tell its size.
constexpr std::uint64_t plenty = 1ULL << 50U;

struct Space {
    std::uint64_t capacity = plenty;
    std::uint64_t free = plenty;
};

Space space_of(const std::filesystem::path& folder) {
    struct statvfs disk{};
    if (::statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) {
        return {};  // If something is wrong with it, a write says what.
    }
    return {disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}

void refuse_files_of(const std::string& recorder, const std::filesystem::path& folder) {
    for (const auto& entry : std::filesystem::directory_iterator{folder}) {
        const std::string name = entry.path().filename();
        if (name.starts_with(recorder + ".") && (name.ends_with(".daq") || name.ends_with(".daq.part"))) {
            throw Error{"{} exists, and a run file never replaces another", entry.path().string()};
        }
    }
}

}  // namespace

Directories::Directories(const std::vector<std::filesystem::path>& parents, std::optional<Size> floor, Context& context)
    : context_{context} {
    if (parents.empty()) {
        add(context.run().folder, floor);
    }
    const std::size_t shares = std::min<std::size_t>(context.replica().count, parents.size());
    for (std::size_t index = 0; index < parents.size(); ++index) {
        add(parents[index] / context.run().folder.filename(), floor);
        all_.back().is_own = index % shares == context.replica().index % shares;
        context.report_folder(all_.back().folder);
    }
}

void Directories::add(std::filesystem::path folder, std::optional<Size> floor) {
    std::error_code error;
    if (std::filesystem::create_directories(folder, error); error) {
        throw Error{"cannot make the folder {}: {}", folder.string(), error.message()};
    }
    if (context_.restarts() == 0) {
        refuse_files_of(context_.name(), folder);
    }
    struct stat status{};
    if (::stat(folder.c_str(), &status) != 0) {
        throw Error{"cannot examine {}: {}", folder.string(), system_message()};
    }
    const std::uint64_t least = floor ? floor->bytes : std::min(usual_floor, space_of(folder).capacity / 20);
    all_.push_back({.folder = std::move(folder), .disk = status.st_dev, .floor = least});
    measure(all_.size() - 1);
}

std::optional<std::size_t> Directories::next() {
    for (const bool own : {true, false}) {
        for (std::size_t step = 0; step < all_.size(); ++step) {
            const std::size_t index = (turn_ + step) % all_.size();
            if (all_[index].is_own != own) {
                continue;
            }
            if (measure(index); room(index) > 0) {
                turn_ = index + 1;
                return index;
            }
        }
    }
    return std::nullopt;
}

std::optional<std::size_t> Directories::last_resort() const {
    for (std::size_t index = 0; index < all_.size(); ++index) {
        if (has_reserve(index)) {
            return index;
        }
    }
    return std::nullopt;
}

void Directories::measure(std::size_t index, std::uint64_t spare) {
    Directory& directory = all_.at(index);
    if (directory.given_up) {
        return;
    }
    directory.free = space_of(directory.folder).free + spare;
    const std::string alarm = fmt::format("directory {} is full", index);
    if (room(index) == 0) {
        context_.raise_alarm(alarm, describe(index));
    } else if (room(index) > directory.floor / 4) {
        context_.clear_alarm(alarm);
    }
}

std::uint64_t Directories::room(std::size_t index) const {
    const Directory& directory = all_.at(index);
    return directory.given_up ? 0 : saturating_subtract(directory.free, directory.floor);
}

std::uint64_t Directories::room() const {
    std::map<dev_t, std::uint64_t> disks;
    std::uint64_t total = 0;
    for (std::size_t index = 0; index < all_.size(); ++index) {
        std::uint64_t& counted = disks[all_[index].disk];
        total += saturating_subtract(room(index), counted);
        counted = std::max(counted, room(index));
    }
    return total;
}

bool Directories::has_reserve(std::size_t index) const {
    const Directory& directory = all_.at(index);
    return !directory.given_up && directory.free > directory.floor / 4;
}

std::string Directories::describe(std::size_t index) const {
    const Directory& directory = all_.at(index);
    if (directory.given_up) {
        return fmt::format("{} cannot be written", directory.folder.string());
    }
    return fmt::format("{} has {} free, and the floor is {}", directory.folder.string(), Size{directory.free}.text(),
                       Size{directory.floor}.text());
}

std::string Directories::describe() const {
    std::string text = describe(0);
    for (std::size_t index = 1; index < all_.size(); ++index) {
        text += "; " + describe(index);
    }
    return text;
}

}  // namespace daqling
