#include "modules/dpdk_port/steering.hpp"

#include <rte_flow.h>

#include "modules/dpdk_port/environment.hpp"

namespace daqling {
namespace {

/// Returns why it cannot. `transport` is what must follow the IP header, or END for anything.
std::optional<std::string> add_flow(const DpdkPort& port, SteerBy by, const FlowRule& rule,
                                    rte_flow_item_type transport) {
    rte_flow_attr attributes{};
    attributes.ingress = 1;
    rte_flow_item_ipv4 wanted{};
    rte_flow_item_ipv4 mask{};
    if (by == SteerBy::source) {
        wanted.hdr.src_addr = htonl(rule.address);
        mask.hdr.src_addr = htonl(rule.mask);
    } else {
        wanted.hdr.dst_addr = htonl(rule.address);
        mask.hdr.dst_addr = htonl(rule.mask);
    }
    const rte_flow_action_queue target{rule.queue};
    const std::array pattern{rte_flow_item{RTE_FLOW_ITEM_TYPE_ETH},
                             rte_flow_item{RTE_FLOW_ITEM_TYPE_IPV4, &wanted, nullptr, &mask}, rte_flow_item{transport},
                             rte_flow_item{RTE_FLOW_ITEM_TYPE_END}};
    const std::array actions{rte_flow_action{RTE_FLOW_ACTION_TYPE_QUEUE, &target},
                             rte_flow_action{RTE_FLOW_ACTION_TYPE_END}};
    rte_flow_error error{};
    // A rule that validates may still not be made, so only making it tells.
    if (::rte_flow_create(port.id(), &attributes, pattern.data(), actions.data(), &error) != nullptr) {
        return std::nullopt;
    }
    return error.message != nullptr ? error.message : "no reason given";
}

std::optional<std::string> add_rule(const DpdkPort& port, SteerBy by, const FlowRule& rule) {
    if (port.driver() != "net_i40e" && port.driver() != "net_iavf") {
        return add_flow(port, by, rule, RTE_FLOW_ITEM_TYPE_END);
    }
    // i40e would take such a rule, and leave the address out of it.
    if (rule.mask != FlowRule{}.mask) {
        return "it matches only whole addresses";
    }
    // To these, plain IPv4 is what is neither UDP nor TCP. Only a switch, which steers by destination, gets TCP.
    const auto refusal = add_flow(port, by, rule, RTE_FLOW_ITEM_TYPE_UDP);
    return refusal || by == SteerBy::source ? refusal : add_flow(port, by, rule, RTE_FLOW_ITEM_TYPE_TCP);
}

}  // namespace

std::string steer(const DpdkPort& port, SteerBy by, const std::vector<std::vector<FlowRule>>& choices) {
    if (port.queues() == 1) {
        return "on one queue";
    }
    const auto lock = dpdk::lock_control();
    std::optional<std::string> refusal;
    for (const auto& rules : choices) {
        const auto is_taken = [&](const FlowRule& rule) { return !(refusal = add_rule(port, by, rule)); };
        if (!rules.empty() && std::ranges::all_of(rules, is_taken)) {
            return fmt::format("on {} queues, steered by {} address", port.queues(),
                               by == SteerBy::source ? "source" : "destination");
        }
        if (rte_flow_error error{}; !rules.empty()) {
            (void)::rte_flow_flush(port.id(), &error);
        }
    }
    const std::string why = refusal ? fmt::format(". It takes no flow rules: {}", *refusal) : "";
    if (port.has_rss() || port.deals_by_itself()) {
        return fmt::format("on {} queues, dealt by {}{}", port.queues(), port.has_rss() ? "RSS" : "the device", why);
    }
    return "on one queue, as it has no RSS" + why;
}

}  // namespace daqling
