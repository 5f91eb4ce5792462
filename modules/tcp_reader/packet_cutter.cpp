#include "modules/tcp_reader/packet_cutter.hpp"

#include <algorithm>

namespace daqling {

PacketCutter::PacketCutter(const PacketFormat& format, std::uint32_t largest)
    : format_{format},
      header_bytes_{format.header_bytes()},
      largest_{largest},
      memory_{round_up(batch_bytes + largest, page_bytes)} {
    measure();
}

std::span<std::byte> PacketCutter::room() const {
    return memory_.bytes().first(std::max(batch_bytes, begin_ + needed_)).subspan(end_);
}

void PacketCutter::add(std::size_t bytes) {
    end_ += bytes;
    measure();
}

std::span<const std::byte> PacketCutter::front() const {
    return memory_.bytes().subspan(begin_, !impossible_length_ && held_bytes() >= needed_ ? needed_ : 0);
}

void PacketCutter::pop() {
    begin_ += needed_;
    if (begin_ == end_) {
        begin_ = end_ = 0;
    }
    measure();
}

void PacketCutter::measure() {
    needed_ = format_.fixed_size.value_or(header_bytes_);
    if (format_.fixed_size || held_bytes() < header_bytes_) {
        return;
    }
    const std::uint64_t length = format_.read(format_.size, memory_.bytes().subspan(begin_, held_bytes()));
    if (length < header_bytes_ || length > largest_) {
        impossible_length_ = length;
    } else {
        needed_ = length;
    }
}

}  // namespace daqling
