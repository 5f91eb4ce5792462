#include "modules/file_reader/dune_packets.hpp"

#include <algorithm>
#include <ranges>

namespace daqling {
namespace {

constexpr std::uint32_t wib2_type = 2;
constexpr std::uint32_t wibeth_type = 12;

std::optional<std::uint32_t> fragment_type_of(const PlaySettings& settings) {
    if (settings.fragment_type) {
        return settings.fragment_type;
    }
    if (!settings.format || settings.format->name == "wibeth") {
        return wibeth_type;
    }
    return settings.format->name == "wib2" ? std::optional{wib2_type} : std::nullopt;
}

PacketFormat dune_format_of(const PlaySettings& settings) {
    return settings.format ? *settings.format : read_format(settings.fragment_type == wib2_type ? "wib2" : "wibeth");
}

std::string name_of_type(std::uint32_t type) {
    constexpr std::array names{"Unknown",
                               "ProtoWIB",
                               "WIB",
                               "DAPHNE",
                               "TDE_AMC",
                               "FW_Trigger_Primitive",
                               "Trigger_Primitive",
                               "Trigger_Activity",
                               "Trigger_Candidate",
                               "Hardware_Signal",
                               "PACMAN",
                               "MPD",
                               "WIBEth",
                               "DAPHNEStream",
                               "CRT",
                               "TDEEth"};
    return type < names.size() ? fmt::format("type {} ({})", type, names.at(type)) : fmt::format("type {}", type);
}

}  // namespace

void DunePackets::check(const PlaySettings& settings, const Planner& planner) {
    const auto type = fragment_type_of(settings);
    if (!type) {
        planner.refuse("format", R"(needs a "fragment_type", to know which fragments of {} have this "format")",
                       settings.path.string());
    }
    if (!settings.format && type != wibeth_type && type != wib2_type) {
        planner.refuse("fragment_type", R"(needs a "format" for fragments of {})", name_of_type(type.value_or(0)));
    }
    const PacketFormat format = dune_format_of(settings);
    if (!format.fixed_size || format.timestamp.empty() || range_of(format.timestamp) != 0) {
        planner.refuse("format", R"(needs a fixed "size" and a "timestamp" of 64 bits in its "format", to read {})",
                       settings.path.string());
    }
}

DunePackets::DunePackets(const PlaySettings& settings)
    : file_{settings.path},
      format_{dune_format_of(settings)},
      type_{fragment_type_of(settings).value_or(0)},
      packet_bytes_{format_.fixed_size.value_or(1)},
      header_(format_.header_bytes()) {
    Links links;
    const std::uint64_t flagged_records = file_.list(
        [&](const DuneHeader& header, const Blob& blob) {
            if (header.type != type_) {
                ++other_fragments_[header.type];
                if (blob.size < header.size) {
                    judge_length(header, blob);
                }
                return;
            }
            auto& link =
                links.try_emplace({header.detector, header.subsystem, header.id}, file_, format_).first->second;
            malformed_ += link.add(header, blob);
            flagged_ += header.errors != 0 ? 1 : 0;
            judge_length(header, blob);
        },
        damage_);
    flagged_ += flagged_records;
    file_.interleave(2);
    join(links);
    if (entries_.empty()) {
        refuse_as_empty(!links.empty());
    }
    // Headers are read a little ahead of the packets, and so perhaps in a source's next fragment.
    file_.interleave(2 * links.size());
}

void DunePackets::judge_length(const DuneHeader& header, const Blob& blob) {
    const std::uint64_t payload = blob.size - sizeof header;
    const auto name = [&] {
        return fmt::format("the fragment of DUNE's source {} for trigger {} in {}", header.id, header.trigger,
                           file_.name());
    };
    if (blob.size < header.size) {
        std::string text = fmt::format("{} is cut short: it has {} of {} bytes", name(), blob.size, header.size);
        if (header.type == type_) {
            const std::uint64_t whole = payload / packet_bytes_;
            const std::uint64_t meant = (header.size - sizeof header - 1) / packet_bytes_ + 1;
            cut_off_ = saturating_add(cut_off_, meant - whole);
            text += fmt::format(", and {} of {} packets", whole, meant);
        }
        damage_.add(std::move(text));
    } else if (payload % packet_bytes_ != 0) {
        ++malformed_;
        damage_.add(fmt::format("{} ends with {} bytes that are no whole packet", name(), payload % packet_bytes_));
    }
}

void DunePackets::join(Links& links) {
    std::map<SourceId, std::uint32_t> dunes_ids;
    for (auto& [key, link] : links) {
        const std::uint32_t dunes_id = std::get<2>(key);
        const auto own_id = link.source();
        if (!own_id) {
            continue;
        }
        const SourceId source = format_.source.empty() ? dunes_id : *own_id;
        if (const auto [other, is_new] = dunes_ids.emplace(source, dunes_id); !is_new) {
            throw Error{R"(in {}, DUNE's sources {} and {} would both be source {}. {})",
                        file_.name(),
                        other->second,
                        dunes_id,
                        source,
                        format_.source.empty() ? R"(Give the "format" a "source" that tells them apart)"
                                               : R"(With a "format" that has no "source", they keep DUNE's ids)"};
        }
        for (const auto& slice : link.join()) {
            entries_.push_back({packets_ * packet_bytes_, source, slice});
            packets_ += slice.packets;
        }
        repeated_ += link.repeated();
        if (link.ends_in_loss()) {
            ending_in_loss_.insert(source);
        }
    }
}

void DunePackets::refuse_as_empty(bool has_fragments) const {
    std::string text =
        has_fragments ? fmt::format("{} has no whole packet in its fragments of {}", file_.name(), name_of_type(type_))
                      : fmt::format("{} has no fragment of {}", file_.name(), name_of_type(type_));
    if (!other_fragments_.empty()) {
        text += fmt::format(R"(. It has {}: set "fragment_type" and "format" to read one of those)", other_types());
    }
    if (!damage_.named.empty()) {
        text += fmt::format(". It is damaged: {}", damage_.named.front());
    }
    throw Error{"{}", text};
}

std::string DunePackets::other_types() const {
    constexpr std::size_t most_named = 20;
    std::string text;
    for (const auto& [type, count] : other_fragments_ | std::views::take(most_named)) {
        text += fmt::format("{}{} of {}", text.empty() ? "" : ", ", count, name_of_type(type));
    }
    return text;
}

void DunePackets::account(Context& context) const {
    context.loss_counter("damaged", "pieces of the file are damaged or cut short") += damage_.count;
    context.loss_counter("cut_off", "packets are missing from fragments that are cut short") += cut_off_;
    context.loss_counter("flagged", "fragments or trigger records were marked as faulty by the DAQ that wrote them") +=
        flagged_;
    context.counter("malformed") += malformed_;
    context.counter("repeated") += repeated_;
    for (const auto& text : damage_.named) {
        context.report(Effect::loss, text);
    }
    if (!other_fragments_.empty()) {
        context.report(Effect::none, fmt::format("fragments of other types are left out: {}", other_types()));
    }
}

std::optional<LocatedPacket> DunePackets::locate(FilePosition position) {
    if (position.offset >= size()) {
        return std::nullopt;
    }
    const Entry& entry = entry_at(position.offset);
    file_.read(entry.slice.fragment, entry.slice.offset + position.offset - entry.offset, header_);
    LocatedPacket packet{position, packet_bytes_, format_.stamp(header_)};
    packet.stamp.source = entry.source;
    if (position.offset == entry.offset) {
        packet.resumes = entry.slice.resumes;
    }
    return packet;
}

void DunePackets::read(std::uint64_t offset, std::span<std::byte> into) {
    const Entry& entry = entry_at(offset);
    file_.read(entry.slice.fragment, entry.slice.offset + offset - entry.offset, into);
}

std::string DunePackets::place(std::uint64_t offset) const {
    return fmt::format("in trigger {}", entry_at(offset).slice.trigger);
}

const DunePackets::Entry& DunePackets::entry_at(std::uint64_t offset) const {
    return *std::prev(std::ranges::upper_bound(entries_, offset, {}, &Entry::offset));
}

}  // namespace daqling
