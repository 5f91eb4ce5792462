#pragma once

#include "daqling_core/module/setting_types.hpp"

namespace daqling {

struct PlaySettings {
    std::filesystem::path path;
    std::optional<PacketFormat> format;
    std::optional<std::string> module;
    std::optional<std::uint32_t> fragment_type;
    bool unpack = false;
    std::uint64_t repeat = 1;
    SourceList sources;
    SourceId source_offset = 0;
    DataSpan max_lag{std::chrono::seconds{1}};
    bool sparse = false;
};

}  // namespace daqling
