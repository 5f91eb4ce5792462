#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "daqling_core/platform/error.hpp"

namespace daqling {

/// A new folder, which is removed with all that is in it. The tests and the fuzzers use it too.
class TemporaryFolder {
public:
    explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path()) {
        std::string name = parent / "daq-XXXXXX";
        if (::mkdtemp(name.data()) == nullptr) {
            throw Error{"cannot make a folder in {}: {}", parent.string(), system_message()};
        }
        path_ = std::filesystem::canonical(name);
    }

    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    [[nodiscard]] std::filesystem::path write(const std::string& name, std::string_view content) const {
        std::filesystem::create_directories((path_ / name).parent_path());
        std::ofstream{path_ / name, std::ios::binary} << content;
        return path_ / name;
    }

private:
    std::filesystem::path path_;
};

}  // namespace daqling
