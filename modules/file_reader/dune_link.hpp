#pragma once

#include <map>

#include "daqling_core/record/packet_format.hpp"
#include "modules/file_reader/dune_file.hpp"

namespace daqling {

/// Packets that follow each other in one fragment.
struct DuneSlice {
    Blob fragment;
    std::uint64_t offset = 0;
    std::uint64_t packets = 0;
    std::uint64_t trigger = 0;
    std::optional<std::uint64_t> resumes;  ///< As for its first `LocatedPacket`.
};

/// Joins the fragments of one of DUNE's sources, which are windows that may overlap or lie apart, into one series of
/// packets. The format has a fixed size and a timestamp.
class DuneLink {
public:
    DuneLink(DuneFile& file, const PacketFormat& format) : file_{file}, format_{format} {}

    /// Looks at a few of its packets. Returns how many it leaves out for their time.
    std::uint64_t add(const DuneHeader& header, const Blob& blob);
    /// The id that most of the packets looked at have. Empty if there is no packet.
    [[nodiscard]] std::optional<SourceId> source() const;

    /// Call it once, after all fragments have been added.
    std::vector<DuneSlice> join();
    /// The packets that `join` has left out, because an earlier window has them too.
    [[nodiscard]] std::uint64_t repeated() const { return repeated_; }
    [[nodiscard]] bool ends_in_loss() const { return owed_ > 0; }

private:
    struct Piece {
        DuneSlice slice;
        Window window;
        Ticks first_time = 0;
        bool regular = false;  ///< Each packet begins where the one before it ends.
        bool flawed = false;   ///< What it lacks of its window is lost.

        /// The window bounds what a corrupt time can do to the order.
        [[nodiscard]] Ticks begin() const { return std::clamp(first_time, window.begin, window.end); }
    };

    /// Packets that have been given, and follow each other in time.
    struct Given {
        Ticks end = 0;
        Blob fragment;
        std::uint64_t offset = 0;
    };

    [[nodiscard]] PacketStamp stamp_of(const DuneSlice& slice, std::uint64_t index) const;
    [[nodiscard]] std::uint64_t offset_of(const DuneSlice& slice, std::uint64_t index) const;
    void join_piece(const Piece& piece, std::vector<DuneSlice>& slices);
    /// With `compare`, a packet that only has the time of one given makes it forget them all.
    bool is_repeated(const DuneSlice& slice, std::uint64_t index, Ticks time, bool compare);
    std::optional<std::uint64_t> bridge_to(const Piece& piece, Ticks time);
    void owe(const Piece& piece, Ticks until);

    DuneFile& file_;
    const PacketFormat& format_;
    std::vector<Piece> pieces_;
    std::map<SourceId, std::uint64_t> votes_;

    std::map<Ticks, Given> given_;  ///< By their first time, as far as a window may still reach back.
    std::optional<Ticks> end_;      ///< Of the packet given last.
    Ticks asked_until_ = 0;
    bool apart_ = false;      ///< Since the packet given last, there is a time that no window asked for.
    std::uint64_t owed_ = 0;  ///< The packets that flawed fragments lack since then.
    Ticks owed_until_ = 0;
    std::uint64_t repeated_ = 0;
};

}  // namespace daqling
