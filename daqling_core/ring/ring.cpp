#include "daqling_core/ring/ring.hpp"

#include <fcntl.h>

#include <algorithm>
#include <thread>

#include "daqling_core/platform/clock.hpp"
#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

constexpr std::uint64_t ring_magic = 0x32'474e4952'514144;  // "DAQRING2"
constexpr std::size_t cursor_stride = 128;

/// The start of `Ring::Shared`, which says how to map the rest.
struct Geometry {
    std::uint64_t magic;
    std::uint64_t capacity;
    std::uint64_t cursors;
};

File lock_byte(const File& ring, std::uint32_t byte, std::string_view role) {
    File lock = ring.reopen();
    // The writer holds a dead reader's lock for a moment while it detaches the cursor.
    const auto deadline = Clock::now() + std::chrono::milliseconds{200};
    while (!lock.try_lock(byte)) {
        if (Clock::now() > deadline) {
            throw Error{"the ring {} already has this {}", ring.path().string(), role};
        }
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    return lock;
}

}  // namespace

std::uint64_t Ring::file_bytes(std::uint64_t capacity, std::uint32_t cursors) {
    return round_up(sizeof(Shared) + cursors * cursor_stride, page_bytes) + capacity;
}

std::shared_ptr<Ring> Ring::create(const std::filesystem::path& path, std::uint64_t capacity, std::uint32_t cursors) {
    if (capacity == 0 || capacity % page_bytes != 0) {
        throw Error{"the size of a ring must be a multiple of {} bytes, not {}", page_bytes, capacity};
    }
    File file = create_shared_file(path, file_bytes(capacity, cursors));
    const Geometry geometry{ring_magic, capacity, cursors};
    file.write_at(0, std::as_bytes(std::span{&geometry, 1}));
    auto ring = std::make_shared<Ring>(std::move(file));
    for (std::uint32_t index = 0; index < cursors; ++index) {
        ring->cursor(index).store(detached);
    }
    return ring;
}

std::shared_ptr<Ring> Ring::open(const std::filesystem::path& path) {
    return std::make_shared<Ring>(File{path, O_RDWR});
}

Ring::Ring(File file) : file_{std::move(file)} {
    Geometry geometry{};
    const auto length = file_.read_at(0, std::as_writable_bytes(std::span{&geometry, 1}));
    capacity_ = geometry.capacity;
    cursors_ = static_cast<std::uint32_t>(geometry.cursors);
    if (length != sizeof geometry || geometry.magic != ring_magic || file_.size() != file_bytes(capacity_, cursors_)) {
        throw Error{"{} is not a ring of this version", file_.path().string()};
    }
    mapping_ = Mapping{file_, capacity_};
    mapping_.use_huge_pages();
    data_ = mapping_.data() + file_bytes(0, cursors_);
}

std::atomic<Position>& Ring::cursor(std::uint32_t index) const {
    return *reinterpret_cast<std::atomic<Position>*>(mapping_.data() + sizeof(Shared) + index * cursor_stride);
}

Ring::Mark Ring::mark() const {
    for (int attempt = 1;; ++attempt) {
        const auto records = shared().records_late.load();
        const Position head = shared().head.load();
        // A writer that was killed or frozen between its stores must not hold the caller for ever.
        if (shared().records_early.load() == records || attempt == 1000) {
            return {head, records};
        }
        std::this_thread::yield();
    }
}

std::uint64_t Ring::used_bytes() const {
    const Position head = shared().head.load();
    Position slowest = head;
    for (std::uint32_t index = 0; index < cursors_; ++index) {
        slowest = std::min(slowest, cursor(index).load());
    }
    return head - slowest;
}

void Ring::prefault() const { mapping_.prefault(file_bytes(capacity_, cursors_)); }

void Ring::lock_in_memory() const { (void)mapping_.lock(file_bytes(capacity_, cursors_)); }

File Ring::lock_writer() const { return lock_byte(file_, 0, "writer"); }

File Ring::lock_cursor(std::uint32_t index) const {
    if (index >= cursors_) {
        throw Error{"the ring {} has no place for reader {}", file_.path().string(), index};
    }
    return lock_byte(file_, lock_of_cursor(index), "reader");
}

}  // namespace daqling
