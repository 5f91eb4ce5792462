#pragma once

#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "daqling_core/platform/clock.hpp"
#include "daqling_core/platform/file.hpp"

struct io_uring;

namespace daqling {

/// Appends to a file through io_uring, several writes at a time. Where io_uring is refused, it writes at once.
/// Every result is checked: a short write is continued, and a failed one is thrown.
class WriteQueue {
public:
    static constexpr std::size_t depth = 8;
    using Pieces = std::array<std::span<const std::byte>, 3>;

    WriteQueue(const File& file, std::uint64_t offset, bool use_io_uring);
    WriteQueue(const WriteQueue&) = delete;
    WriteQueue& operator=(const WriteQueue&) = delete;
    ~WriteQueue();

    /// Why io_uring is not in use though it was asked for, or nothing.
    [[nodiscard]] const std::string& refusal() const { return refusal_; }

    /// The queue must not be full. The pieces must stay as they are until `completed()` has passed this write.
    /// It throws only for an earlier failure, and has then written nothing.
    void append(const Pieces& pieces);
    /// Has `reap` sync the file once all that is submitted by now is written.
    void sync_soon() { sync_wanted_ = sync_wanted_ > synced_ ? sync_wanted_ : submitted_; }
    /// Takes in the results that have come. If there are none, waits up to `timeout` for one.
    void reap(Duration timeout = {});
    /// Waits until the kernel is done with every write, and throws nothing.
    void settle() noexcept;
    /// After a failure and `settle`: goes on behind the last write that has succeeded with all those before it.
    void rewind();
    /// The `errno` of the first failure, or 0.
    [[nodiscard]] int error() const { return error_; }

    [[nodiscard]] std::uint64_t submitted() const { return submitted_; }
    /// The number of writes that have succeeded, with all those before them.
    [[nodiscard]] std::uint64_t completed() const { return completed_; }
    [[nodiscard]] bool full() const { return submitted_ - completed_ == depth; }
    [[nodiscard]] std::uint64_t submitted_end() const { return submitted_end_; }
    [[nodiscard]] std::uint64_t completed_end() const { return completed_end_; }

private:
    struct Write {
        std::array<iovec, 3> pieces{};  ///< What is left of them.
        std::uint64_t offset = 0;
        std::uint64_t end = 0;
    };

    struct RingCloser {
        void operator()(io_uring* ring) const;
    };

    void issue(std::size_t slot);
    void start_sync();
    void submit();
    void take_results(Duration timeout);
    /// Returns whether the write has more to do.
    bool account(Write& write, std::int64_t result);
    void throw_if_failed() const;

    const File& file_;
    std::unique_ptr<io_uring, RingCloser> ring_;
    std::string refusal_;
    std::array<Write, depth> writes_{};
    std::uint64_t submitted_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t submitted_end_;
    std::uint64_t completed_end_;
    std::size_t in_kernel_ = 0;
    std::uint64_t sync_wanted_ = 0;
    std::uint64_t synced_ = 0;
    bool syncing_ = false;
    int error_ = 0;
};

}  // namespace daqling
