#pragma once

#include <pcap/pcap.h>

#include <array>
#include <filesystem>
#include <memory>
#include <optional>

#include "daqling_core/platform/clock.hpp"
#include "modules/packet_path/frames.hpp"

namespace daqling {

/// A pcap or pcapng file.
class Capture {
public:
    struct Frame {
        Duration time;
        std::span<const std::byte> bytes;  ///< Valid until the next call of `next`.
    };

    explicit Capture(const std::filesystem::path& path) {
        std::array<char, PCAP_ERRBUF_SIZE> error{};
        handle_.reset(
            ::pcap_open_offline_with_tstamp_precision(path.c_str(), PCAP_TSTAMP_PRECISION_NANO, error.data()));
        if (!handle_) {
            throw Error{"cannot read {} as a capture: {}", path.string(), error.data()};
        }
        switch (const int type = ::pcap_datalink(handle_.get())) {
            case DLT_EN10MB:
                break;
            case DLT_LINUX_SLL:
                link_ = LinkLayer::linux_cooked;
                break;
            case DLT_LINUX_SLL2:
                link_ = LinkLayer::linux_cooked_2;
                break;
            case DLT_RAW:
            case DLT_IPV4:
            case DLT_IPV6:
                link_ = LinkLayer::raw_ip;
                break;
            default:
                throw Error{"{} is a capture of {}. Ethernet, raw IP and `tcpdump -i any` can be read", path.string(),
                            ::pcap_datalink_val_to_description_or_dlt(type)};
        }
    }

    [[nodiscard]] LinkLayer link() const { return link_; }

    /// Empty at the end, and where the rest cannot be read.
    std::optional<Frame> next() {
        pcap_pkthdr* header = nullptr;
        const u_char* data = nullptr;
        const int result = ::pcap_next_ex(handle_.get(), &header, &data);
        if (result != 1) {
            fault_ = result == PCAP_ERROR_BREAK ? "" : ::pcap_geterr(handle_.get());
            return std::nullopt;
        }
        // At this precision, the field for microseconds holds nanoseconds.
        const std::chrono::seconds seconds{static_cast<std::uint32_t>(header->ts.tv_sec)};
        return Frame{seconds + Duration{header->ts.tv_usec}, std::as_bytes(std::span{data, header->caplen})};
    }

    /// Why the end came early; empty if it did not.
    [[nodiscard]] const std::string& fault() const { return fault_; }

private:
    std::unique_ptr<pcap_t, decltype(&::pcap_close)> handle_{nullptr, ::pcap_close};
    LinkLayer link_ = LinkLayer::ethernet;
    std::string fault_;
};

}  // namespace daqling
