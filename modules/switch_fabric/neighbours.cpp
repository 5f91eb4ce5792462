#include "modules/switch_fabric/neighbours.hpp"

namespace daqling {

Neighbours::Standing Neighbours::want(Ipv4 address) {
    auto found = entries_.find(address);
    if (found == entries_.end()) {
        if (entries_.size() >= most_neighbours) {
            return Standing::no_room;
        }
        found = entries_.emplace(address, Entry{}).first;
        next_tick_ = Clock::time_point::min();
    }
    found->second.is_wanted = true;
    return found->second.mac ? Standing::known : Standing::sought;
}

const MacAddress* Neighbours::find(Ipv4 address) const {
    const auto found = entries_.find(address);
    if (found == entries_.end()) {
        return nullptr;
    }
    const auto& mac = found->second.mac;
    return mac ? &*mac : nullptr;
}

bool Neighbours::hear(const Arp& message, Clock::time_point now) {
    const Ipv4 sender = message.from.number();
    const bool is_of_a_group = (message.from_mac.bytes[0] & 1U) != 0;
    if (!message.tags.empty() || sender == own_.address || is_of_a_group) {
        return false;
    }
    const bool is_for_us = message.to.number() == own_.address;
    if (is_for_us && !message.is_reply && messages_.size() < most_neighbours) {
        messages_.push_back(message.reply(mac_));
    }
    if (!entries_.contains(sender) && (!is_for_us || !own_.has_host(sender) || entries_.size() >= most_neighbours)) {
        return false;
    }
    Entry& entry = entries_[sender];
    const bool was_sought = entry.is_wanted && !entry.mac;
    if (!entry.is_fixed) {
        entry = {.mac = message.from_mac, .next_question = now + trusted_for};
    }
    return was_sought;
}

std::vector<Ipv4> Neighbours::tick(Clock::time_point now) {
    std::vector<Ipv4> given_up;
    if (now < next_tick_) {
        return given_up;
    }
    next_tick_ = now + between_questions / 4;
    for (auto& [address, entry] : entries_) {
        if (entry.is_fixed || !entry.is_wanted || now < entry.next_question) {
            continue;
        }
        if (entry.questions++ == most_questions) {
            given_up.push_back(address);
        } else {
            messages_.push_back({.from_mac = mac_, .from = to_address(own_.address), .to = to_address(address)});
            entry.next_question = now + between_questions;
        }
    }
    for (const Ipv4 address : given_up) {
        entries_.erase(address);
    }
    return given_up;
}

}  // namespace daqling
