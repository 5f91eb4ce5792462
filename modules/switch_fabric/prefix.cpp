#include "modules/switch_fabric/prefix.hpp"

#include <arpa/inet.h>

#include <charconv>

#include "daqling_core/record/record.hpp"

namespace daqling {

IpAddress to_address(Ipv4 number) { return IpAddress::of(bytes_of(htonl(number))); }

std::optional<Ipv4> parse_ipv4(const std::string& text) {
    in_addr address{};
    return ::inet_pton(AF_INET, text.c_str(), &address) == 1 ? std::optional{ntohl(address.s_addr)} : std::nullopt;
}

std::optional<Prefix> Prefix::parse(const std::string& text) {
    const auto slash = text.find('/');
    const auto address = parse_ipv4(text.substr(0, slash));
    if (!address || slash == std::string::npos) {
        return std::nullopt;
    }
    Prefix prefix{*address};
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + slash + 1, end, prefix.length);
    return error == std::errc{} && stop == end && prefix.length <= 32 ? std::optional{prefix} : std::nullopt;
}

std::string Prefix::text() const { return fmt::format("{}/{}", to_address(address).text(), length); }

}  // namespace daqling
