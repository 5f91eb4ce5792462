#include <fmt/format.h>

#include <algorithm>

#include "modules/packet_path/frame_decoder.hpp"
#include "modules/packet_path/packet_path.hpp"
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
          path_{settings, rewound(context)},
          decoder_{{settings.port, settings.verify_checksums, settings.format.header_bytes(), capture_.link()}, burst_},
          counters_{context},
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
            decoder_.add({frame_->bytes}, now_);
            hand_over();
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
    static Context& rewound(Context& context) {
        context.rewind();
        return context;
    }

    void hand_over() {
        found_any_ = found_any_ || burst_.size() > 0;
        counters_.add(burst_);
        path_.receive(burst_, static_cast<Ticks>(now_.count()));
        burst_.clear();
    }

    void reach_end() {
        decoder_.finish();
        hand_over();
        if (!capture_.fault().empty()) {
            path_.count_malformed();
            context_.report(Effect::loss, fmt::format("the rest of {} cannot be read: {}", settings_.path.string(),
                                                      capture_.fault()));
        }
        if (!found_any_ && !decoder_.other_ports().empty()) {
            context_.report(Effect::none,
                            fmt::format(R"(the capture has nothing for its "port", but has datagrams to {})",
                                        fmt::join(decoder_.other_ports(), ", ")));
        }
    }

    Settings settings_;
    Context& context_;
    Capture capture_;
    PacketPath path_;
    Burst burst_;
    FrameDecoder decoder_;
    FrameCounters counters_;
    std::optional<Capture::Frame> frame_;
    Duration first_time_;
    Duration now_{};
    bool found_any_ = false;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::PcapReader, "pcap_reader")
