#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace daqling {

/// Bytes for a `Line` to carry. It does not change once it is posted.
class Parcel {
public:
    /// Its memory is not touched before it is filled.
    explicit Parcel(std::size_t capacity)
        : bytes_{static_cast<std::byte*>(::operator new(capacity))}, capacity_{capacity} {}

    static std::shared_ptr<Parcel> of(std::string_view text, std::uint16_t tag = 0) {
        auto parcel = std::make_shared<Parcel>(text.size());
        parcel->append(std::as_bytes(std::span{text}));
        parcel->tag = tag;
        return parcel;
    }

    /// Moves what it holds into a parcel of just that size, and is empty again.
    std::shared_ptr<Parcel> split_off() {
        auto parcel = std::make_shared<Parcel>(size_);
        parcel->append({bytes_.get(), std::exchange(size_, 0)});
        return parcel;
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t room() const { return capacity_ - size_; }

    void append(std::span<const std::byte> more) {
        if (!more.empty()) {
            std::memcpy(bytes_.get() + size_, more.data(), more.size());
            size_ += more.size();
        }
    }

    std::uint16_t tag = 0;  ///< For the user of the line.

private:
    friend class Line;

    struct Free {
        void operator()(std::byte* bytes) const { ::operator delete(bytes); }
    };

    std::unique_ptr<std::byte, Free> bytes_;
    std::size_t capacity_;
    std::size_t size_ = 0;
    std::atomic<int> loans_ = 0;  ///< The messages of ZeroMQ that point to it.
};

}  // namespace daqling
