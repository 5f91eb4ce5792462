#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace daqling {

/// An open file. Every failure is an `Error` that names the path.
class File {
public:
    File() = default;
    File(std::filesystem::path path, int flags, mode_t mode = 0666);
    File(File&& other) noexcept;
    File& operator=(File&& other) noexcept;
    ~File();

    /// Takes over a descriptor, such as a socket's. Messages call it `name`.
    static File adopt(int descriptor, std::filesystem::path name);
    /// A file in memory that has no name, and is gone with its last descriptor.
    static File anonymous();

    /// The same file with a description of its own, and so with locks of its own.
    [[nodiscard]] File reopen() const;

    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] std::uint64_t size() const;

    /// Fills `into`, unless the file ends first. Returns the number of bytes read.
    [[nodiscard]] std::size_t read_at(std::uint64_t offset, std::span<std::byte> into) const;
    void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
    void resize(std::uint64_t size) const;
    void sync() const;

    /// Locks one byte until this object is gone or its process dies, which makes the lock a sign of life.
    [[nodiscard]] bool try_lock(std::uint32_t byte) const;
    /// Whether another holds a lock on one of `count` bytes from `byte`. A count of 0 means all the rest.
    [[nodiscard]] bool locked_by_another(std::uint32_t byte, std::uint32_t count = 1) const;

private:
    int descriptor_ = -1;
    std::filesystem::path path_;
};

/// Gives `path` this content in one step: a reader sees the old content or the new, also after a power cut.
void replace_file(const std::filesystem::path& path, std::string_view content);

/// Renames a file durably, and fails if `to` exists.
void rename_without_replacing(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace daqling
