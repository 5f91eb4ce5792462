#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "daqling_core/platform/file.hpp"

namespace daqling {

inline constexpr std::size_t page_bytes = 4096;
inline constexpr std::size_t huge_page_bytes = 2U << 20U;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

/// Page-aligned memory, mapped for as long as this object lives. If it can hold a huge page, it is aligned to one.
class Mapping {
public:
    Mapping() = default;
    /// Private memory, filled with zeros. Only the small pages that are touched become resident.
    explicit Mapping(std::size_t bytes);
    /// All of `file`, shared. Its last `mirrored_bytes` appear again behind it, so a span may run past the end.
    explicit Mapping(const File& file, std::size_t mirrored_bytes = 0);
    Mapping(Mapping&& other) noexcept;
    Mapping& operator=(Mapping&& other) noexcept;
    ~Mapping();

    [[nodiscard]] std::byte* data() const { return bytes_.data(); }
    [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

    /// Takes the page faults of the first `bytes` now, so that none falls into a run.
    void prefault(std::size_t bytes) const;
    /// Asks for transparent huge pages, which the kernel may refuse. Call it before the memory is touched.
    void use_huge_pages() const;
    /// Makes the first `bytes` resident, and keeps them out of swap. Returns false if the memlock limit forbids it.
    [[nodiscard]] bool lock(std::size_t bytes) const;

private:
    std::span<std::byte> bytes_;
};

/// A new file for shared memory, without a name if `path` is empty. All its pages are reserved, so that a lack of
/// room is an error here and never a SIGBUS later. They are huge pages as far as the kernel has any to give.
File create_shared_file(const std::filesystem::path& path, std::uint64_t bytes);

}  // namespace daqling
