#pragma once

#include <set>

#include "daqling_core/module/module.hpp"
#include "modules/file_reader/dune_link.hpp"
#include "modules/file_reader/packets.hpp"
#include "modules/file_reader/play_settings.hpp"

namespace daqling {

/// The packets in one type of a DUNE file's fragments: source after source, each in order of time and each packet once.
/// It keeps an index of the fragments, and none of their data.
class DunePackets : public Packets {
public:
    /// Refuses settings that do not say how to read such a file.
    static void check(const PlaySettings& settings, const Planner& planner);

    /// Throws if there is no packet.
    explicit DunePackets(const PlaySettings& settings);

    /// Counts and reports what the file lacks, and what is left out of it.
    void account(Context& context) const;

    [[nodiscard]] const PacketFormat& format() const override { return format_; }
    [[nodiscard]] std::uint64_t size() const override { return packets_ * packet_bytes_; }
    std::optional<LocatedPacket> locate(FilePosition position) override;
    void read(std::uint64_t offset, std::span<std::byte> into) override;
    [[nodiscard]] std::string place(std::uint64_t offset) const override;
    [[nodiscard]] bool ends_in_loss(SourceId source) const override { return ending_in_loss_.contains(source); }

private:
    struct Entry {
        std::uint64_t offset = 0;
        SourceId source = 0;
        DuneSlice slice;
    };

    /// By detector, subsystem and id.
    using Links = std::map<std::tuple<std::uint16_t, std::uint16_t, std::uint32_t>, DuneLink>;

    void judge_length(const DuneHeader& header, const Blob& blob);
    void join(Links& links);
    [[noreturn]] void refuse_as_empty(bool has_fragments) const;
    [[nodiscard]] std::string other_types() const;
    [[nodiscard]] const Entry& entry_at(std::uint64_t offset) const;

    DuneFile file_;
    PacketFormat format_;
    std::uint32_t type_;
    std::uint32_t packet_bytes_;
    std::vector<std::byte> header_;
    std::deque<Entry> entries_;
    std::uint64_t packets_ = 0;
    std::set<SourceId> ending_in_loss_;

    DuneDamage damage_;
    std::map<std::uint32_t, std::uint64_t> other_fragments_;  ///< By type.
    std::uint64_t cut_off_ = 0;
    std::uint64_t malformed_ = 0;
    std::uint64_t flagged_ = 0;
    std::uint64_t repeated_ = 0;
};

}  // namespace daqling
