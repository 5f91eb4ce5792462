#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "daqling_core/link/keys.hpp"
#include "daqling_core/link/link_settings.hpp"
#include "daqling_core/module/description.hpp"

namespace daqling {

/// What a node needs to know of its host to link it with others.
struct LinkTerms {
    Keys keys;
    std::string address;
    PortRange ports;
    /// After this long without a word, an end gives the other up.
    Duration patience{};

    static LinkTerms read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// The ends of links between hosts that one node has, with their sockets. It outlives their modules.
class LinkEnds {
public:
    explicit LinkEnds(LinkTerms terms);
    LinkEnds(const LinkEnds&) = delete;
    LinkEnds& operator=(const LinkEnds&) = delete;
    ~LinkEnds();

    /// Returns the type to host it with, which takes no settings. If it is the end that listens, it does from now on.
    const ModuleType& add(const ModuleSpec& spec);
    /// Where those listen that do, by their names.
    [[nodiscard]] Value endpoints() const;
    /// Connects the others, to where their far ends are in `endpoints`.
    void connect(const Value& endpoints);

    void begin_run();
    /// Tells an end that the other has no part in this run any more.
    void sever(const std::string& name);
    /// From now on, each end gives the other up as soon as that falls quiet.
    void wind_up();

private:
    struct State;

    std::unique_ptr<State> state_;
};

}  // namespace daqling
