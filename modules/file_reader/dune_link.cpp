#include "modules/file_reader/dune_link.hpp"

#include <algorithm>
#include <utility>

namespace daqling {
namespace {

constexpr Ticks ticks_between(Ticks one, Ticks other) { return std::max(one, other) - std::min(one, other); }

}  // namespace

std::uint64_t DuneLink::add(const DuneHeader& header, const Blob& blob) {
    const std::uint64_t packets = (blob.size - sizeof header) / format_.fixed_size.value_or(1);
    Piece piece{.slice = {blob, sizeof header, packets, header.trigger},
                .window = header.window,
                .flawed = header.errors != 0 || blob.size < header.size};
    if ((header.errors & DuneHeader::invalid_window) != 0 || piece.window.end < piece.window.begin) {
        piece.window.end = piece.window.begin;
    }
    if (packets > 0) {
        PacketStamp first = stamp_of(piece.slice, 0);
        // Nothing before a window's first packet can vouch for its time, so the window and the second must.
        constexpr Ticks believed_packets = 1024;
        if (const Ticks span = format_.span; packets > 1 && span > 0) {
            const PacketStamp second = stamp_of(piece.slice, 1);
            const auto is_inside = [&](Ticks time) { return piece.window.overlaps(Window::around(time, span, span)); };
            if (is_inside(second.time) && !is_inside(first.time) &&
                ticks_between(first.time, second.time) > believed_packets * span) {
                piece.slice.offset = offset_of(piece.slice, 1);
                --piece.slice.packets;
                piece.flawed = true;
                first = second;
            }
            ++votes_[second.source];
        }
        const std::uint64_t last_index = piece.slice.packets - 1;
        const PacketStamp last = stamp_of(piece.slice, last_index);
        ++votes_[first.source];
        ++votes_[last.source];
        piece.first_time = first.time;
        piece.regular = format_.span > 0 && last.time - first.time == last_index * format_.span;
    }
    pieces_.push_back(piece);
    return packets - piece.slice.packets;
}

std::optional<SourceId> DuneLink::source() const {
    const auto most = std::ranges::max_element(votes_, {}, [](const auto& vote) { return vote.second; });
    return most == votes_.end() ? std::nullopt : std::optional{most->first};
}

std::vector<DuneSlice> DuneLink::join() {
    auto pieces = std::exchange(pieces_, {});
    std::ranges::stable_sort(pieces, {}, &Piece::begin);
    std::vector<DuneSlice> slices;
    for (const Piece& piece : pieces) {
        const Ticks needed_from = piece.slice.packets > 0 ? std::min(piece.begin(), piece.first_time) : 0;
        while (!given_.empty() && saturating_add(given_.begin()->second.end, format_.span) <= needed_from) {
            given_.erase(given_.begin());
        }
        apart_ = apart_ || piece.window.begin > asked_until_;
        join_piece(piece, slices);
        owe(piece, piece.window.end);
        asked_until_ = std::max(asked_until_, piece.window.end);
    }
    given_.clear();
    return slices;
}

void DuneLink::join_piece(const Piece& piece, std::vector<DuneSlice>& slices) {
    std::vector<std::pair<Ticks, Given>> fresh;
    const std::uint64_t repeated_before = repeated_;
    bool in_slice = false;
    for (std::uint64_t index = 0; index < piece.slice.packets; ++index) {
        const Ticks time = piece.regular ? piece.first_time + index * format_.span : stamp_of(piece.slice, index).time;
        if (is_repeated(piece.slice, index, time, repeated_ == repeated_before)) {
            ++repeated_;
            in_slice = false;
            continue;
        }
        const std::uint64_t offset = offset_of(piece.slice, index);
        if (!in_slice) {
            slices.push_back({piece.slice.fragment, offset, 0, piece.slice.trigger,
                              fresh.empty() ? bridge_to(piece, time) : std::nullopt});
        }
        ++slices.back().packets;
        if (!std::exchange(in_slice, true) || format_.span == 0 || time != end_) {
            fresh.push_back({time, {0, piece.slice.fragment, offset}});
        }
        end_ = fresh.back().second.end = saturating_add(time, std::max<Ticks>(1, format_.span));
    }
    given_.insert(fresh.begin(), fresh.end());
}

bool DuneLink::is_repeated(const DuneSlice& slice, std::uint64_t index, Ticks time, bool compare) {
    const auto after = given_.upper_bound(time);
    if (after == given_.begin() || std::prev(after)->second.end <= time) {
        return false;
    }
    if (!compare) {
        return true;
    }
    const auto& [begin, given] = *std::prev(after);
    std::vector<std::byte> now(format_.fixed_size.value_or(1));
    std::vector<std::byte> then(now.size());
    file_.read(slice.fragment, offset_of(slice, index), now);
    file_.read(given.fragment, given.offset + (time - begin) / std::max<Ticks>(1, format_.span) * now.size(), then);
    if (now != then) {
        given_.clear();
        apart_ = true;
    }
    return now == then;
}

std::optional<std::uint64_t> DuneLink::bridge_to(const Piece& piece, Ticks time) {
    owe(piece, std::min(time, piece.window.end));
    const std::uint64_t owed = std::exchange(owed_, 0);
    owed_until_ = 0;
    if (!std::exchange(apart_, false) || !end_ || ticks_between(time, *end_) <= jitter_allowed(format_.span)) {
        return std::nullopt;
    }
    return std::min(owed, saturating_subtract(time, *end_) / std::max<Ticks>(1, format_.span));
}

void DuneLink::owe(const Piece& piece, Ticks until) {
    const Ticks from = std::max({piece.window.begin, end_.value_or(0), owed_until_});
    if (piece.flawed && format_.span > 0 && until > from) {
        const std::uint64_t packets = (until - from - 1) / format_.span + 1;
        owed_ = saturating_add(owed_, packets);
        owed_until_ = until;
    }
}

PacketStamp DuneLink::stamp_of(const DuneSlice& slice, std::uint64_t index) const {
    std::vector<std::byte> header(format_.header_bytes());
    file_.read(slice.fragment, offset_of(slice, index), header);
    return format_.stamp(header);
}

std::uint64_t DuneLink::offset_of(const DuneSlice& slice, std::uint64_t index) const {
    return slice.offset + index * format_.fixed_size.value_or(1);
}

}  // namespace daqling
