#pragma once

#include "modules/packet_path/endpoint.hpp"

namespace daqling {

struct PublisherSettings {
    IpAddress address = IpAddress::read("127.0.0.1");
    std::uint16_t port = 0;
    int queue = 10000;
    Size memory{256U << 20U};
};

}  // namespace daqling
