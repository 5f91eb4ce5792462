#include "daqling_core/readback/track.hpp"

#include "daqling_core/module/stream.hpp"
#include "daqling_core/readback/papers.hpp"

namespace daqling {
namespace {

/// How much of a module a recorder was shown. The lowest is the most.
struct Share {
    bool sampled = false;
    bool on_command = false;
    bool picks = false;
    std::string recorder;  ///< With all its replicas.
    std::set<SourceId> sources;

    bool operator<(const Share& other) const {
        return std::tie(sampled, on_command, picks, recorder) <
               std::tie(other.sampled, other.on_command, other.picks, other.recorder);
    }
};

std::set<SourceId> readable_sources(const Value& list) {
    try {
        const auto ids = SourceList::read(list).ids;
        return {ids.begin(), ids.end()};
    } catch (const Invalid&) {
        return {};
    }
}

/// A recorder's share of each module that it has recorded.
std::map<std::string, Share> shares_of(const std::string& recorder, const Value& description) {
    using papers::dig;
    Share whole{.recorder = without_replica(recorder)};
    const Value* mode = dig(description, {"topology", "modules", whole.recorder, "settings", "mode"});
    whole.on_command = mode != nullptr && mode->is("on_command");
    std::map<std::string, Share> shares;
    for (const auto& stream : description.at("streams").as_list()) {
        shares.emplace(without_replica(stream.at("module").as_text()), whole);
    }
    for (const auto& input : papers::items_of(dig(description, {"topology", "modules", whole.recorder, "inputs"}))) {
        const Value* from = dig(input, {"from"});
        if (from == nullptr || !from->is_text()) {
            continue;
        }
        Share& share = shares[from->as_text()];
        const Value* sampling = input.find("sampling");
        share.sampled = sampling != nullptr && sampling->is_bool() && sampling->as_bool();
        if (const Value* sources = input.find("sources")) {
            share.sources = readable_sources(*sources);
            share.picks = true;
        }
    }
    return shares;
}

std::vector<Track> each_record_once(const std::map<Share, std::vector<Track>>& shares) {
    std::vector<Track> chosen;
    std::set<SourceId> taken;
    for (const auto& [share, tracks] : shares) {
        for (const auto& track : tracks) {
            chosen.emplace_back(track).left_out = taken;
        }
        if (!share.picks) {
            break;
        }
        taken.insert(share.sources.begin(), share.sources.end());
    }
    return chosen;
}

}  // namespace

std::string without_replica(const std::string& name) { return name.substr(0, name.find('-')); }

std::map<std::string, std::vector<Track>> choose_tracks(const std::map<std::string, Value>& descriptions) {
    std::map<std::string, std::map<Share, std::vector<Track>>> by_replica;
    for (const auto& [recorder, description] : descriptions) {
        const auto shares = shares_of(recorder, description);
        const auto& streams = description.at("streams").as_list();
        for (std::uint32_t index = 0; index < streams.size(); ++index) {
            const std::string& name = streams[index].at("module").as_text();
            const Share& share = shares.at(without_replica(name));
            const bool partial = share.picks || recorder != share.recorder || name != without_replica(name);
            by_replica[name][share].push_back(
                {.module = name, .recorder = recorder, .stream = index, .partial = partial});
        }
    }
    std::map<std::string, std::vector<Track>> chosen;
    for (const auto& [name, shares] : by_replica) {
        chosen.emplace(name, each_record_once(shares));
    }
    return chosen;
}

}  // namespace daqling
