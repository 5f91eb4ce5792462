#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "modules/packet_path/packet_path.hpp"
#include "modules/packet_path/reassembler.hpp"
#include "modules/pcap_reader/capture.hpp"

namespace daqling {
namespace {

/// Plays the UDP datagrams of a capture, in the order in which they were captured.
class PcapReader : public Source {
public:
    struct Settings : ReaderSettings {
        std::filesystem::path path;
        std::optional<Ports> port;
        std::optional<double> speed;
        bool verify_checksums = false;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Plays the UDP datagrams of a pcap or pcapng file.");
        module.setting("path", &Settings::path, "The capture.").required().existing_file();
        module.setting("port", &Settings::port, "Take only datagrams to this port. Without it, take all.");
        ReaderSettings::describe(module);
        module.setting("speed", &Settings::speed, "1 is the captured pace, and 2 twice as fast.")
            .at_least(1e-6)
            .or_word("max");
        module.setting("verify_checksums", &Settings::verify_checksums,
                       "Take a datagram with a wrong IP or UDP checksum as malformed. Captures on the sending host "
                       "often have them.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        try {
            const Capture capture{settings.path};
        } catch (const Error& error) {
            planner.refuse("path", "{}", error.what());
        }
        settings.plan_fragments(planner, false);
        planner.set_finite();
    }

    PcapReader(const Settings& settings, Context& context)
        : settings_{settings},
          context_{context},
          capture_{settings.path},
          path_{settings, context},
          reassembler_{[this](const IpPacket& packet) { take(packet); }},
          ignored_{context.counter("ignored")},
          bad_checksum_{context.counter("bad_checksum")},
          frame_{capture_.next()},
          first_time_{frame_ ? frame_->time : Duration{}} {}

    Progress generate(Output& /*output*/) override {
        Duration wait{};
        for (std::uint64_t bytes = 0; frame_ && bytes < bytes_between_watermarks; frame_ = capture_.next()) {
            if (settings_.speed) {
                wait = from_seconds(std::min(
                    1.0, to_seconds(frame_->time - first_time_) / *settings_.speed - to_seconds(context_.elapsed())));
            }
            if (wait > Duration{}) {
                break;
            }
            now_ = frame_->time;
            bytes += record_stride(frame_->bytes.size());
            if (const auto packet = parse_frame(frame_->bytes, capture_.link())) {
                reassembler_.add(*packet, now_);
            } else {
                ++ignored_;
            }
        }
        path_.end_burst();
        if (!frame_) {
            reach_end();
            return Progress::done();
        }
        return wait > Duration{} ? Progress::idle(wait) : Progress::busy();
    }

    void finish(Output& /*output*/) override { path_.finish(); }

private:
    void take(const IpPacket& packet) {
        constexpr std::size_t most_ports_named = 10;
        const auto datagram = parse_datagram(packet);
        // Without its first fragment a datagram has no port, and may have been anybody's.
        if (settings_.port && !(datagram && std::ranges::binary_search(settings_.port->numbers, datagram->port))) {
            ++ignored_;
            if (datagram && other_ports_.size() < most_ports_named) {
                other_ports_.insert(datagram->port);
            }
            return;
        }
        found_any_ = true;
        if (!datagram || datagram->cut) {
            path_.count_malformed();
        } else if (settings_.verify_checksums && !checksums_are_right(packet)) {
            ++bad_checksum_;
            path_.count_malformed();
        } else {
            path_.receive(datagram->payload, datagram->from, static_cast<Ticks>(now_.count()));
        }
    }

    void reach_end() {
        reassembler_.finish();
        if (!capture_.fault().empty()) {
            path_.count_malformed();
            context_.report(Effect::loss, fmt::format("the rest of {} cannot be read: {}", settings_.path.string(),
                                                      capture_.fault()));
        }
        if (!found_any_ && !other_ports_.empty()) {
            context_.report(Effect::none,
                            fmt::format(R"(the capture has nothing for its "port", but has datagrams to {})",
                                        fmt::join(other_ports_, ", ")));
        }
    }

    Settings settings_;
    Context& context_;
    Capture capture_;
    PacketPath path_;
    Reassembler reassembler_;
    Counter ignored_;
    Counter bad_checksum_;
    std::optional<Capture::Frame> frame_;
    Duration first_time_;
    Duration now_{};
    bool found_any_ = false;
    std::set<std::uint16_t> other_ports_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::PcapReader, "pcap_reader")
