#include "daqling_core/topology/sharing.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace daqling {
namespace {

using Rule = Share::Rule;
using Shares = std::vector<std::vector<Link>>;

std::vector<SourceId> shown_sources(const InputSpec& input) {
    return input.sources.empty() ? input.stream.sources() : input.sources;
}

/// Makes `sources`, which are in order, the known sources of `stream`.
void narrow(Stream& stream, const std::vector<SourceId>& sources) {
    const auto known = stream.sources();
    const auto is_left_out = [&](SourceId source) { return !std::ranges::binary_search(sources, source); };
    for (auto& group : stream.groups) {
        std::erase_if(group.sources, is_left_out);
        if (group.expected) {
            std::erase_if(*group.expected, is_left_out);
        }
    }
    if (!stream.groups.empty()) {
        // One that is picked among those that a reader learns is known from here on.
        auto& first = stream.groups.front().sources;
        std::ranges::set_difference(sources, known, std::back_inserter(first));
        std::ranges::sort(first);
    }
}

/// In turn by id, over all inputs: so a source that comes on several of them has the same replica on each.
std::map<SourceId, std::uint32_t> deal_sources(const std::vector<Link>& links, std::uint32_t count) {
    std::map<SourceId, std::uint32_t> owners;
    for (const auto& link : links) {
        if (rule_for(link.input) == Rule::by_source) {
            for (const auto source : shown_sources(link.input)) {
                owners.emplace(source, 0);
            }
        }
    }
    std::uint32_t dealt = 0;
    for (auto& [source, owner] : owners) {
        owner = dealt++ % count;
    }
    return owners;
}

void share_by_number(const Link& link, Shares& shares) {
    const auto count = static_cast<std::uint32_t>(shares.size());
    if (is_paired_by_number(link, count)) {
        shares[link.replica.index % count].push_back(link);
        return;
    }
    for (std::uint32_t index = 0; index < count; ++index) {
        shares[index].emplace_back(link).input.share = {Rule::by_number, {index, count}};
    }
}

void share_by_source(const Link& link, const std::map<SourceId, std::uint32_t>& owners, Shares& shares) {
    const auto known = shown_sources(link.input);
    const bool picks = !link.input.sources.empty();
    std::vector<std::uint32_t> owner_of(known.size());
    std::ranges::transform(known, owner_of.begin(), [&](SourceId source) { return owners.at(source); });
    std::set<std::uint32_t> takers{owner_of.begin(), owner_of.end()};
    if (known.empty() || (link.input.stream.learns_sources && !picks)) {
        takers.insert(link.replica.index % static_cast<std::uint32_t>(shares.size()));
        // Replicas of the same count have the same rule for what they learn.
        const bool is_paired =
            link.split == Rule::by_source && link.replica.count == shares.size() && takers.size() == 1;
        for (std::uint32_t index = 0; !is_paired && index < shares.size(); ++index) {
            takers.insert(index);
        }
    }
    Replica part{0, static_cast<std::uint32_t>(takers.size())};
    for (const auto taker : takers) {
        std::vector<SourceId> own;
        std::vector<SourceId> others;
        for (std::size_t index = 0; index < known.size(); ++index) {
            (owner_of[index] == taker ? own : others).push_back(known[index]);
        }
        InputSpec& input = shares[taker].emplace_back(link).input;
        narrow(input.stream, own);
        if (picks) {
            input.sources = std::move(own);
        } else if (part.count > 1) {
            input.share = {Rule::by_source, part, std::move(others)};
        }
        ++part.index;
    }
}

}  // namespace

Share::Rule rule_for(const InputSpec& input) {
    if (input.to_every_replica) {
        return Rule::all;
    }
    const Content content = input.stream.content;
    return is_framed(content) || content == Content::decisions ? Rule::by_number : Rule::by_source;
}

Share::Rule split_of(const ModuleSpec& spec) {
    if (spec.replica.count == 1) {
        return Rule::all;
    }
    const auto by = [&](Rule rule) { return std::ranges::count(spec.inputs, rule, rule_for) > 0; };
    return spec.shares_by_itself || by(Rule::by_number) || !by(Rule::by_source) ? Rule::by_number : Rule::by_source;
}

bool is_paired_by_number(const Link& link, std::uint32_t count) {
    return rule_for(link.input) == Rule::by_number && link.split == Rule::by_number && link.replica.count % count == 0;
}

std::vector<std::vector<Link>> share_out(const std::vector<Link>& links, std::uint32_t count) {
    const auto owners = deal_sources(links, count);
    Shares shares(count);
    for (const auto& link : links) {
        switch (rule_for(link.input)) {
            case Rule::by_number:
                share_by_number(link, shares);
                break;
            case Rule::by_source:
                share_by_source(link, owners, shares);
                break;
            case Rule::all:
                for (auto& share : shares) {
                    share.push_back(link);
                }
        }
    }
    return shares;
}

void pick_sources(std::vector<Link>& links, const std::vector<SourceId>& sources, const std::string& from,
                  const Place& place) {
    const Content content = links.front().input.stream.content;
    if (content == Content::decisions || content == Content::histograms) {
        throw Invalid{place, R"(cannot pick sources among the {} of "{}")", name_of(content), from};
    }
    Stream whole;
    for (const auto& link : links) {
        std::ranges::copy(link.input.stream.groups, std::back_inserter(whole.groups));
        whole.learns_sources = whole.learns_sources || link.input.stream.learns_sources;
    }
    const auto known = whole.sources();
    for (const auto source : sources) {
        if (!whole.learns_sources && !known.empty() && !std::ranges::binary_search(known, source)) {
            throw Invalid{place,         R"(picks source {}, which "{}" does not have. Its ids go from {} to {})",
                          source,        from,
                          known.front(), known.back()};
        }
    }
    for (auto& link : links) {
        const auto own = link.input.stream.sources();
        std::ranges::copy_if(sources, std::back_inserter(link.input.sources), [&](SourceId source) {
            return link.split != Rule::by_source || std::ranges::binary_search(own, source) ||
                   (!std::ranges::binary_search(known, source) && link.replica.takes_learned(source));
        });
        if (is_framed(content)) {
            narrow(link.input.stream, link.input.sources);
        }
    }
    std::erase_if(links, [](const Link& link) { return link.input.sources.empty(); });
}

}  // namespace daqling
