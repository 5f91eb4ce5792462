#pragma once

#include "daqling_core/module/module.hpp"
#include "modules/pacer/pacer.hpp"
#include "modules/packet_path/endpoint.hpp"

namespace daqling {

/// The longest UDP payload over IPv4.
inline constexpr std::size_t max_sent_bytes = 65507;

struct SenderSettings {
    std::uint16_t port = 0;
    Rate rate;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module.accepts({Content::fragments});
        module.setting("port", &SenderSettings::port, "The port there.").required().at_least(1);
        module.setting("rate", &SenderSettings::rate, "Send no faster than this, in packets or in their bytes.");
    }

    void check(const Planner& planner) const;
};

/// Sends each fragment of its inputs as a datagram, at a rate.
class PacketSender : public Module {
public:
    static constexpr bool has_output = false;

    Progress step(Context& context) final;

protected:
    PacketSender(const SenderSettings& settings, Context& context);

    /// The record stays where it is until `flush`.
    virtual void add(const Record& fragment) = 0;
    virtual void flush() = 0;
    virtual void finish() {}

    Counter sent_;
    Counter unsent_;

private:
    /// Returns how much of `allowance` it has used.
    std::uint64_t send_from(Input& input, std::uint64_t allowance);

    Pacer pacer_;
    bool paces_bytes_;
};

}  // namespace daqling
