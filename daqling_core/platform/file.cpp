#include "daqling_core/platform/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

struct flock lock_on(std::uint32_t byte) {
    struct flock lock{};
    lock.l_type = F_WRLCK;
    lock.l_whence = SEEK_SET;
    lock.l_start = byte;
    lock.l_len = 1;
    return lock;
}

void sync_folder_of(const std::filesystem::path& path) {
    const File folder{std::filesystem::absolute(path).parent_path(), O_RDONLY | O_DIRECTORY};
    // Some network file systems cannot sync a folder. The file itself is safe by now.
    (void)::fsync(folder.descriptor());
}

}  // namespace

File::File(std::filesystem::path path, int flags, mode_t mode)
    : descriptor_{::open(path.c_str(), flags | O_CLOEXEC, mode)}, path_{std::move(path)} {
    if (descriptor_ < 0) {
        throw Error{"cannot {} {}: {}", (flags & O_CREAT) != 0 ? "create" : "open", path_.string(), system_message()};
    }
}

File::File(File&& other) noexcept : descriptor_{std::exchange(other.descriptor_, -1)}, path_{std::move(other.path_)} {}

File& File::operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(path_, other.path_);
    return *this;
}

File::~File() {
    if (descriptor_ >= 0) {
        ::close(descriptor_);
    }
}

File File::adopt(int descriptor, std::filesystem::path name) {
    File file;
    file.descriptor_ = descriptor;
    file.path_ = std::move(name);
    return file;
}

File File::anonymous() {
    const int descriptor = ::memfd_create("daqling", MFD_CLOEXEC);
    if (descriptor < 0) {
        throw Error{"cannot create a file in memory: {}", system_message()};
    }
    return adopt(descriptor, "(memory)");
}

File File::reopen() const {
    File file{fmt::format("/proc/self/fd/{}", descriptor_), O_RDWR};
    file.path_ = path_;
    return file;
}

std::uint64_t File::size() const {
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0) {
        throw Error{"cannot examine {}: {}", path_.string(), system_message()};
    }
    return static_cast<std::uint64_t>(status.st_size);
}

std::size_t File::read_at(std::uint64_t offset, std::span<std::byte> into) const {
    std::size_t done = 0;
    while (done < into.size()) {
        const auto count = ::pread(descriptor_, &into[done], into.size() - done, static_cast<off_t>(offset + done));
        if (count > 0) {
            done += static_cast<std::size_t>(count);
        } else if (count == 0) {
            break;
        } else if (errno != EINTR) {
            throw Error{"cannot read {}: {}", path_.string(), system_message()};
        }
    }
    return done;
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const auto count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (count > 0) {
            bytes = bytes.subspan(static_cast<std::size_t>(count));
            offset += static_cast<std::uint64_t>(count);
        } else if (count == 0 || errno != EINTR) {
            throw Error{"cannot write {}: {}", path_.string(), system_message(count == 0 ? ENOSPC : errno)};
        }
    }
}

void File::resize(std::uint64_t size) const {
    if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) {
        throw Error{"cannot set the size of {}: {}", path_.string(), system_message()};
    }
}

void File::sync() const {
    if (::fdatasync(descriptor_) != 0) {
        throw Error{"cannot write {}: {}", path_.string(), system_message()};
    }
}

bool File::try_lock(std::uint32_t byte) const {
    auto lock = lock_on(byte);
    return ::fcntl(descriptor_, F_OFD_SETLK, &lock) == 0;
}

bool File::locked_by_another(std::uint32_t byte, std::uint32_t count) const {
    auto lock = lock_on(byte);
    lock.l_len = count;
    if (::fcntl(descriptor_, F_OFD_GETLK, &lock) != 0) {
        throw Error{"cannot examine the locks of {}: {}", path_.string(), system_message()};
    }
    return lock.l_type != F_UNLCK;
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
    const std::filesystem::path draft = fmt::format("{}.{}.tmp", path.string(), ::gettid());
    try {
        const File file{draft, O_WRONLY | O_CREAT | O_TRUNC};
        file.write_at(0, std::as_bytes(std::span{content}));
        file.sync();
        std::filesystem::rename(draft, path);
    } catch (...) {
        ::unlink(draft.c_str());
        throw;
    }
    sync_folder_of(path);
}

void rename_without_replacing(const std::filesystem::path& from, const std::filesystem::path& to) {
    int result = ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
    if (result != 0 && (errno == EINVAL || errno == ENOSYS)) {
        // NFS knows no such flag, but a link never replaces either.
        result = ::link(from.c_str(), to.c_str()) == 0 ? ::unlink(from.c_str()) : -1;
    }
    if (result != 0) {
        throw Error{"cannot rename {} to {}: {}", from.string(), to.string(), system_message()};
    }
    sync_folder_of(to);
}

}  // namespace daqling
