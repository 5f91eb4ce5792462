#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "modules/wib_frames/layout.hpp"

namespace daqling {

inline constexpr std::size_t plane_count = 3;

/// DUNE's table of which wire each channel of the electronics reads.
class ChannelMap {
public:
    struct Wire {
        std::uint32_t offline = 0;
        std::uint8_t plane = 0;
    };
    /// For each channel of a source. One that the map leaves out has none.
    using Wires = std::vector<std::optional<Wire>>;

    /// Throws, with the line at fault.
    explicit ChannelMap(const std::filesystem::path& path);
    /// The same, but a file that is unchanged since the last call is not read again. A large detector has one map and
    /// hundreds of modules that name it.
    static std::shared_ptr<const ChannelMap> shared(const std::filesystem::path& path);

    /// Empty if the map has no channel of that source.
    [[nodiscard]] Wires wires_of(SourceId source, const wib::Layout& layout) const;
    [[nodiscard]] std::vector<SourceId> sources(const wib::Layout& layout) const;

private:
    /// By their ids as WIB2 sources.
    std::map<SourceId, Wires> links_;
};

}  // namespace daqling
