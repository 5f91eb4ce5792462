#pragma once

#include <cstdlib>
#include <filesystem>

#include "daqling_core/platform/error.hpp"

namespace daqling::bench {

/// A new folder, which is removed with all that is in it.
class ScratchFolder {
public:
    explicit ScratchFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path()) {
        std::string name = parent / "daq-bench-XXXXXX";
        if (::mkdtemp(name.data()) == nullptr) {
            throw Error{"cannot make a folder in {}: {}", parent.string(), system_message()};
        }
        path_ = name;
    }

    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;

    ~ScratchFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

}  // namespace daqling::bench
