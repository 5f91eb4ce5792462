#include "daqling_core/platform/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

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

}  // namespace

Mapping::Mapping(std::size_t bytes)
    : bytes_{map_or_throw(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes} {}

Mapping::Mapping(const File& file, std::size_t mirrored_bytes) : Mapping{} {
    const std::size_t size = file.size();
    const std::size_t total = size + mirrored_bytes;
    bytes_ = {map_or_throw(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), total};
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

File create_shared_file(const std::filesystem::path& path, std::uint64_t bytes) {
    File file = path.empty() ? File::anonymous() : File{path, O_RDWR | O_CREAT | O_EXCL, 0600};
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
