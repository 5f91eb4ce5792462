#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "modules/packet_path/endpoint.hpp"

namespace daqling {

using Bytes = std::span<const std::byte>;

/// A frame or a packet where it was received: in one buffer, or spread over several.
struct Pieces {
    Bytes first;
    std::span<const Bytes> rest;
    std::size_t size = first.size();  ///< The last piece may go on beyond it.

    void copy_to(std::byte* into) const {
        std::size_t done = first.size();
        if (done > 0 && into != first.data()) {
            std::memmove(into, first.data(), done);
        }
        for (const Bytes piece : rest) {
            const std::size_t length = std::min(piece.size(), size - done);
            std::copy_n(piece.begin(), length, into + done);
            done += length;
        }
    }

    void copy_to(std::vector<std::byte>& into) const {
        into.resize(size);
        copy_to(into.data());
    }
};

/// What a reader got in one go. Each packet's first piece holds all the fields of its format, or the whole packet.
struct Burst {
    struct Packet {
        Pieces payload;
        Endpoint sender;
    };

    std::vector<Packet> packets;
    std::uint64_t malformed = 0;
    std::uint64_t bad_checksum = 0;  ///< Part of `malformed`.
    std::uint64_t ignored = 0;
    /// Free space that a receiver may fill with packets as they will lie in the ring, to save their copy. May be empty.
    std::span<std::byte> room;
    /// Whether all the packets are in `room`, each no earlier than where it belongs.
    bool in_room = false;
    /// For the packets that had to be put together.
    std::vector<std::vector<std::byte>> joined;

    [[nodiscard]] std::uint64_t size() const { return packets.size() + malformed; }

    /// Takes the packets from this one on out of `room`.
    void vacate_room(std::size_t first) {
        for (auto& packet : std::span{packets}.subspan(first)) {
            packet.payload.copy_to(joined.emplace_back());
            packet.payload = {joined.back()};
        }
        in_room = false;
    }

    void clear() {
        packets.clear();
        joined.clear();
        room = {};
        in_room = false;
        malformed = bad_checksum = ignored = 0;
    }
};

}  // namespace daqling
