#include "modules/packet_path/arp.hpp"

#include <fmt/format.h>

#include <charconv>

namespace daqling {
namespace {

/// The frame's type, then Ethernet and IPv4 with the lengths of their addresses, and the high byte of the operation.
constexpr std::array<std::uint8_t, 9> preamble{0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0};
constexpr std::size_t message_bytes = preamble.size() + 1 + 2 * (6 + 4);
constexpr std::size_t addresses_bytes = 12;
constexpr std::size_t tag_bytes = 4;
constexpr std::size_t most_tags = 3;
constexpr std::byte request_code{1};
constexpr std::byte reply_code{2};

bool is_tag(Bytes bytes) {
    const auto type = std::to_integer<unsigned>(bytes[0]) << 8U | std::to_integer<unsigned>(bytes[1]);
    return type == 0x8100 || type == 0x88A8 || type == 0x9100;
}

}  // namespace

MacAddress MacAddress::read(const Value& value) {
    const std::string& text = value.as_text();
    MacAddress address;
    bool is_right = text.size() == 3 * address.bytes.size() - 1;
    for (std::size_t index = 0; is_right && index < address.bytes.size(); ++index) {
        const char* digits = &text[3 * index];
        is_right = std::from_chars(digits, digits + 2, address.bytes.at(index), 16).ptr == digits + 2 &&
                   (index == 0 || digits[-1] == ':' || digits[-1] == '-');
    }
    if (!is_right) {
        throw Invalid{value.place, R"(must be a MAC address such as "02:00:5e:10:00:01", not {})", value.brief()};
    }
    return address;
}

Value MacAddress::write() const { return fmt::format("{:02x}", fmt::join(bytes, ":")); }

std::optional<Arp> Arp::parse(Bytes frame) {
    std::size_t at = addresses_bytes;
    while (at + message_bytes <= frame.size() && at < addresses_bytes + most_tags * tag_bytes &&
           is_tag(frame.subspan(at))) {
        at += tag_bytes;
    }
    if (at + message_bytes > frame.size() ||
        !std::ranges::equal(frame.subspan(at, preamble.size()), bytes_of(preamble))) {
        return std::nullopt;
    }
    const Bytes tags = frame.first(at).subspan(addresses_bytes);
    const Bytes body = frame.subspan(at + preamble.size());
    Arp arp{.is_reply = body[0] == reply_code,
            .from = IpAddress::of(body.subspan(7, 4)),
            .to = IpAddress::of(body.subspan(17, 4)),
            .tags = {tags.begin(), tags.end()}};
    std::memcpy(arp.from_mac.bytes.data(), &body[1], sizeof arp.from_mac);
    std::memcpy(arp.to_mac.bytes.data(), &body[11], sizeof arp.to_mac);
    return arp.is_reply || body[0] == request_code ? std::optional{arp} : std::nullopt;
}

std::vector<std::byte> Arp::frame() const {
    const MacAddress destination = is_reply ? to_mac : MacAddress::broadcast();
    std::vector<std::byte> bytes;
    for (const Bytes part : {bytes_of(destination), bytes_of(from_mac), Bytes{tags}, bytes_of(preamble),
                             bytes_of(is_reply ? reply_code : request_code), bytes_of(from_mac), bytes_of(from).last(4),
                             bytes_of(to_mac), bytes_of(to).last(4)}) {
        std::ranges::copy(part, std::back_inserter(bytes));
    }
    bytes.resize(std::max(bytes.size(), shortest_frame));
    return bytes;
}

}  // namespace daqling
