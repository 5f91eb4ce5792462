#include "modules/packet_path/endpoint.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

namespace daqling {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};

std::optional<IpAddress> parse_address(const std::string& text) {
    std::array<std::byte, 16> bytes{};
    if (::inet_pton(AF_INET, text == "localhost" ? "127.0.0.1" : text.c_str(), bytes.data()) == 1) {
        return IpAddress::of(std::span{bytes}.first(4));
    }
    return ::inet_pton(AF_INET6, text.c_str(), bytes.data()) == 1 ? std::optional{IpAddress::of(bytes)} : std::nullopt;
}

std::optional<Endpoint> parse_endpoint(const std::string& text) {
    if (const auto address = parse_address(text)) {
        return Endpoint{*address};
    }
    const auto colon = std::min(text.rfind(':'), text.size());
    const std::string host = text.substr(0, colon);
    const auto address = parse_address(host.starts_with('[') && host.ends_with(']') ? host.substr(1, colon - 2) : host);
    std::uint16_t port = 0;
    if (!address || *std::from_chars(&text[colon + 1], text.data() + text.size(), port).ptr != '\0' || port == 0) {
        return std::nullopt;
    }
    return Endpoint{*address, port};
}

}  // namespace

IpAddress IpAddress::of(std::span<const std::byte> address) {
    IpAddress result;
    // Twice for every packet, so the lengths are constants.
    if (address.size() == result.bytes.size()) {
        std::memcpy(result.bytes.data(), address.data(), result.bytes.size());
    } else {
        std::memcpy(result.bytes.data(), v4_prefix.data(), v4_prefix.size());
        std::memcpy(&result.bytes[v4_prefix.size()], address.data(), result.bytes.size() - v4_prefix.size());
    }
    return result;
}

IpAddress IpAddress::read(const Value& value) {
    const auto address = parse_address(value.as_text());
    if (!address) {
        throw Invalid{value.place, R"(must be an IP address such as "10.0.0.3" or "::1", not {})", value.brief()};
    }
    return *address;
}

std::string IpAddress::text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes.at(is_v4() ? v4_prefix.size() : 0), text.data(), text.size());
    return text.data();
}

bool IpAddress::is_v4() const { return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin()); }

std::uint32_t IpAddress::number() const {
    std::uint32_t number = 0;
    std::memcpy(&number, &bytes[v4_prefix.size()], sizeof number);
    return ntohl(number);
}

sockaddr_in6 to_socket_address(const Endpoint& endpoint) {
    sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    if (endpoint.address.is_v4()) {
        const sockaddr_in v4{AF_INET, htons(endpoint.port), {htonl(endpoint.address.number())}};
        std::memcpy(&address, &v4, sizeof v4);
    } else {
        std::memcpy(&address.sin6_addr, endpoint.address.bytes.data(), sizeof address.sin6_addr);
    }
    return address;
}

Endpoint to_endpoint(const sockaddr_in6& address) {
    const auto v4 = bytes_of(address).subspan(offsetof(sockaddr_in, sin_addr), sizeof(in_addr));
    return {IpAddress::of(address.sin6_family == AF_INET ? v4 : bytes_of(address.sin6_addr)), ntohs(address.sin6_port)};
}

SourceId SenderMap::id_of(const Endpoint& sender) const {
    auto found = ids.find(sender);
    found = found != ids.end() ? found : ids.find({sender.address, 0});
    return found != ids.end() ? found->second : sender.address.number();
}

SenderMap SenderMap::read(const Value& value) {
    SenderMap map;
    for (const auto& [key, id] : value.as_object()) {
        const auto endpoint = parse_endpoint(key);
        if (!endpoint) {
            throw Invalid{id.place, R"(needs keys such as "10.0.0.1" or "10.0.0.1:6006", not {})", Value{key}.brief()};
        }
        map.ids[*endpoint] = id.as_integer<SourceId>();
    }
    return map;
}

Value SenderMap::write() const {
    Value object = Value::object();
    for (const auto& [sender, id] : ids) {
        const std::string host = sender.address.text();
        const std::string before_port = sender.address.is_v4() ? host : "[" + host + "]";
        object.add(sender.port == 0 ? host : fmt::format("{}:{}", before_port, sender.port), id);
    }
    return object;
}

Ports Ports::read(const Value& value) {
    constexpr std::size_t most = 1024;
    Ports ports;
    for (const auto& port : value.is_list() ? value.as_list() : Value::List{value}) {
        ports.numbers.push_back(port.as_integer<std::uint16_t>(1));
    }
    std::ranges::sort(ports.numbers);
    if (ports.numbers.empty() || ports.numbers.size() > most ||
        std::ranges::adjacent_find(ports.numbers) != ports.numbers.end()) {
        throw Invalid{value.place, "must list 1 to {} ports, each once", most};
    }
    return ports;
}

}  // namespace daqling
