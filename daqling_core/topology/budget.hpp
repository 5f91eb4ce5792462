#pragma once

#include "daqling_core/module/spec.hpp"
#include "daqling_core/topology/topology.hpp"

namespace daqling {

/// A limit on the memory that follows from a topology. A few words, such as "sources": 65536 and "replicas": 64, stand
/// for much, so the size of the file does not bound it.
class Budget {
public:
    /// For settings and picked sources, with every value spelled out.
    static Budget for_settings(Diagnostics& diagnostics);
    /// For the descriptions of streams, which each input and output has a copy of.
    static Budget for_streams(Diagnostics& diagnostics);

    /// Throws `ConfigError`, with the faults so far, unless `bytes` are left.
    void require(std::uint64_t bytes, const ModuleEntry& entry) const;
    void spend(std::uint64_t bytes, const ModuleEntry& entry);

private:
    Budget(std::uint64_t limit, std::string_view what, Diagnostics& diagnostics)
        : limit_{limit}, what_{what}, diagnostics_{diagnostics} {}

    std::uint64_t limit_;
    std::uint64_t spent_ = 0;
    std::string_view what_;
    Diagnostics& diagnostics_;
};

/// About what these take in memory.
std::uint64_t footprint(const Value& value);
std::uint64_t footprint(const Stream& stream);
std::uint64_t footprint(const InputSpec& input);
/// What an input adds if it comes from another host.
std::uint64_t footprint_of_crossing(const InputSpec& input);

}  // namespace daqling
