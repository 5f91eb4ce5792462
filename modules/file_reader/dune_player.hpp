#pragma once

#include "modules/file_reader/dune_packets.hpp"
#include "modules/file_reader/packet_player.hpp"

namespace daqling {

/// Plays the packets in one of DUNE's files. It lists the fragments in its first step, as a start has a deadline.
class DunePlayer : public Source {
public:
    DunePlayer(PlaySettings settings, Context& context) : settings_{std::move(settings)}, context_{context} {}

    Progress generate(Output& output) override {
        if (!player_) {
            auto file = std::make_unique<DunePackets>(settings_);
            const DunePackets& listed = *file;
            player_.emplace(settings_, std::move(file), context_);
            listed.account(context_);
        }
        return player_->generate(output);
    }

    void finish(Output& output) override {
        if (player_) {
            player_->finish(output);
        }
    }

private:
    PlaySettings settings_;
    Context& context_;
    std::optional<PacketPlayer> player_;
};

}  // namespace daqling
