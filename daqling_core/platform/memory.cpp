#include "daqling_core/platform/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daqling_core/platform/clock.hpp"
#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

std::byte* map_or_throw(void* address, std::size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    void* mapped = ::mmap(address, bytes, protection, flags, descriptor, offset);
    if (mapped == MAP_FAILED) {
        throw Error{"cannot map {} bytes of memory: {}", bytes, system_message()};
    }
    return static_cast<std::byte*>(mapped);
}

std::span<std::byte> map_aligned(std::size_t bytes, int protection, int flags) {
    flags |= MAP_PRIVATE | MAP_ANONYMOUS;
    if (bytes < huge_page_bytes) {
        return {map_or_throw(nullptr, bytes, protection, flags, -1, 0), bytes};
    }
    std::byte* wide = map_or_throw(nullptr, bytes + huge_page_bytes, protection, flags, -1, 0);
    const auto address = reinterpret_cast<std::uintptr_t>(wide);
    const std::size_t before = round_up(address, huge_page_bytes) - address;
    if (before > 0) {
        ::munmap(wide, before);
    }
    ::munmap(wide + before + round_up(bytes, page_bytes), huge_page_bytes - before);
    return {wide + before, bytes};
}

/// Fills an empty file with huge pages, which /dev/shm as usually mounted gives only through MADV_COLLAPSE. That needs
/// one small page in each, whose NUMA node it keeps. Collapsing a full file would copy it, ten times slower.
void fill_with_huge_pages(const File& file, std::uint64_t bytes) {
    constexpr int madv_collapse = 25;  // Since Linux 6.1, which is newer than some C libraries.
    if (bytes < huge_page_bytes || ::ftruncate(file.descriptor(), static_cast<off_t>(bytes)) != 0) {
        return;
    }
    const Mapping mapping{file};
    // Fragmented memory must first be compacted, and that may not use up the time that configure is given.
    auto deadline = Clock::now() + std::chrono::seconds{2};
    for (std::uint64_t at = 0; at + huge_page_bytes <= bytes && Clock::now() < deadline; at += huge_page_bytes) {
        if (::fallocate(file.descriptor(), 0, static_cast<off_t>(at), page_bytes) != 0 ||
            (::madvise(mapping.data() + at, huge_page_bytes, madv_collapse) != 0 && errno != EAGAIN)) {
            return;
        }
        deadline += std::chrono::milliseconds{10};
    }
}

}  // namespace

Mapping::Mapping(std::size_t bytes) : bytes_{map_aligned(bytes, PROT_READ | PROT_WRITE, 0)} {
    if (bytes >= huge_page_bytes) {
        (void)::madvise(data(), bytes, MADV_NOHUGEPAGE);  // Some hosts give them unasked.
    }
}

Mapping::Mapping(const File& file, std::size_t mirrored_bytes) : Mapping{} {
    const std::size_t size = file.size();
    bytes_ = map_aligned(size + mirrored_bytes, PROT_NONE, MAP_NORESERVE);
    map_or_throw(data(), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.descriptor(), 0);
    if (mirrored_bytes > 0) {
        map_or_throw(data() + size, mirrored_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.descriptor(),
                     static_cast<off_t>(size - mirrored_bytes));
    }
}

Mapping::Mapping(Mapping&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
}

Mapping::~Mapping() {
    if (!bytes_.empty()) {
        ::munmap(bytes_.data(), bytes_.size());
    }
}

void Mapping::prefault(std::size_t bytes) const {
    // Kernels before 5.14 refuse this. The faults then come at first use, which is only slower.
    (void)::madvise(data(), bytes, MADV_POPULATE_WRITE);
}

void Mapping::use_huge_pages() const { (void)::madvise(data(), bytes_.size(), MADV_HUGEPAGE); }

bool Mapping::lock(std::size_t bytes) const { return ::mlock(data(), bytes) == 0; }

File create_shared_file(const std::filesystem::path& path, std::uint64_t bytes) {
    File file = path.empty() ? File::anonymous() : File{path, O_RDWR | O_CREAT | O_EXCL, 0600};
    fill_with_huge_pages(file, bytes);
    int code = EINTR;
    while (code == EINTR) {
        code = ::posix_fallocate(file.descriptor(), 0, static_cast<off_t>(bytes));
    }
    if (code != 0) {
        ::unlink(path.c_str());
        throw Error{"cannot reserve {} bytes of shared memory for {}: {}", bytes, file.path().string(),
                    system_message(code)};
    }
    return file;
}

}  // namespace daqling
