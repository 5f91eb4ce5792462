#include "daqling_core/storage/write_queue.hpp"

#include <liburing.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

constexpr std::uint64_t sync_tag = WriteQueue::depth;
constexpr std::uint64_t void_tag = sync_tag + 1;

/// Null without a ring, or in one that is full of void entries.
io_uring_sqe* free_entry(io_uring* ring) { return ring != nullptr ? ::io_uring_get_sqe(ring) : nullptr; }

/// Whether the kernel has taken the newest entry. When short of memory it does not. An entry cannot be withdrawn and
/// would go with the next, when its pieces are long gone, so it is then made void.
bool is_taken(const io_uring* ring, io_uring_sqe* entry) {
    if (::io_uring_sq_ready(ring) == 0) {
        return true;
    }
    ::io_uring_prep_nop(entry);
    ::io_uring_sqe_set_data64(entry, void_tag);
    return false;
}

bool passes_size_limit(std::uint64_t end) {
    rlimit limit{};
    return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur;
}

}  // namespace

void WriteQueue::RingCloser::operator()(io_uring* ring) const {
    ::io_uring_queue_exit(ring);
    delete ring;
}

WriteQueue::WriteQueue(const File& file, std::uint64_t offset, bool use_io_uring)
    : file_{file}, submitted_end_{offset}, completed_end_{offset} {
    if (!use_io_uring) {
        return;
    }
    auto ring = std::make_unique<io_uring>();
    if (const int result = ::io_uring_queue_init(2 * depth, ring.get(), 0); result < 0) {
        refusal_ = system_message(-result);
    } else {
        ring_.reset(ring.release());
    }
}

WriteQueue::~WriteQueue() { settle(); }

void WriteQueue::append(const Pieces& pieces) {
    throw_if_failed();
    const std::size_t slot = submitted_++ % depth;
    Write& write = writes_.at(slot);
    write.offset = submitted_end_;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
        write.pieces.at(i) = {const_cast<std::byte*>(pieces.at(i).data()), pieces.at(i).size()};
        submitted_end_ += pieces.at(i).size();
    }
    write.end = submitted_end_;
    issue(slot);
    take_results({});
}

void WriteQueue::issue(std::size_t slot) {
    Write& write = writes_.at(slot);
    if (io_uring_sqe* entry = free_entry(ring_.get())) {
        ::io_uring_prep_writev(entry, file_.descriptor(), write.pieces.data(), write.pieces.size(), write.offset);
        ::io_uring_sqe_set_data64(entry, slot);
        submit();
        if (is_taken(ring_.get(), entry)) {
            return;
        }
    }
    ssize_t result = 0;
    do {
        result = ::pwritev(file_.descriptor(), write.pieces.data(), static_cast<int>(write.pieces.size()),
                           static_cast<off_t>(write.offset));
    } while (account(write, result < 0 ? -errno : result));
}

void WriteQueue::start_sync() {
    synced_ = completed_;
    if (io_uring_sqe* entry = free_entry(ring_.get())) {
        ::io_uring_prep_fsync(entry, file_.descriptor(), IORING_FSYNC_DATASYNC);
        ::io_uring_sqe_set_data64(entry, sync_tag);
        submit();
        syncing_ = is_taken(ring_.get(), entry);
    }
    if (!syncing_) {
        error_ = ::fdatasync(file_.descriptor()) == 0 ? 0 : errno;
        throw_if_failed();
    }
}

void WriteQueue::submit() {
    while (::io_uring_submit(ring_.get()) == -EINTR) {
    }
    in_kernel_ += ::io_uring_sq_ready(ring_.get()) == 0 ? 1 : 0;
}

bool WriteQueue::account(Write& write, std::int64_t result) {
    if (result == -EINTR || result == -EAGAIN) {
        return true;
    }
    if (result == -EINVAL && passes_size_limit(write.end)) {
        result = -EFBIG;  // The limit has cut the write to a length that O_DIRECT refuses.
    }
    if (result <= 0) {
        error_ = error_ != 0 ? error_ : static_cast<int>(result == 0 ? ENOSPC : -result);
        return false;
    }
    auto written = static_cast<std::size_t>(result);
    write.offset += written;
    for (auto& piece : write.pieces) {
        const std::size_t taken = std::min(written, piece.iov_len);
        piece = {static_cast<std::byte*>(piece.iov_base) + taken, piece.iov_len - taken};
        written -= taken;
    }
    return write.offset < write.end;
}

void WriteQueue::take_results(Duration timeout) {
    io_uring_cqe* completion = nullptr;
    if (in_kernel_ > 0 && timeout > Duration{}) {
        __kernel_timespec span{.tv_sec = timeout.count() / 1'000'000'000, .tv_nsec = timeout.count() % 1'000'000'000};
        ::io_uring_wait_cqe_timeout(ring_.get(), &completion, &span);
    }
    while (in_kernel_ > 0 && ::io_uring_peek_cqe(ring_.get(), &completion) == 0) {
        const auto tag = ::io_uring_cqe_get_data64(completion);
        const int result = completion->res;
        ::io_uring_cqe_seen(ring_.get(), completion);
        if (tag == void_tag) {
            continue;
        }
        --in_kernel_;
        if (tag == sync_tag) {
            syncing_ = false;
            error_ = error_ != 0 ? error_ : -result;
        } else if (account(writes_.at(tag), result)) {
            issue(tag);
        }
    }
    for (; completed_ < submitted_; ++completed_) {
        const Write& oldest = writes_.at(completed_ % depth);
        if (oldest.offset < oldest.end) {
            break;
        }
        completed_end_ = oldest.end;
    }
}

void WriteQueue::reap(Duration timeout) {
    take_results(completed_ < submitted_ ? timeout : Duration{});
    throw_if_failed();
    if (sync_wanted_ > synced_ && completed_ >= sync_wanted_ && !syncing_) {
        start_sync();
    }
}

void WriteQueue::settle() noexcept {
    while (in_kernel_ > 0) {
        take_results(std::chrono::seconds{1});
    }
}

void WriteQueue::rewind() {
    submitted_ = sync_wanted_ = completed_;
    submitted_end_ = completed_end_;
    error_ = 0;
}

void WriteQueue::throw_if_failed() const {
    if (error_ != 0) {
        throw Error{"cannot write {}: {}", file_.path().string(), system_message(error_)};
    }
}

}  // namespace daqling
