#pragma once

#include <catch2/catch.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "daqling_core/module/registry.hpp"
#include "daqling_core/module/test_bench.hpp"
#include "test/bench/temporary_folder.hpp"

namespace daqling::test {

using Catch::Contains;
using Numbers = std::vector<std::uint64_t>;

/// The real plug-ins, and those of test/plugins.
inline const Registry& registry() {
    static const auto instance = [] {
        auto made = std::make_unique<Registry>();
        made->add_folder(TEST_PLUGINS);
        return made;
    }();
    return *instance;
}

/// Random numbers that are the same in every run of a test.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_{seed} {}

    /// From 0 to `count` - 1.
    std::uint64_t below(std::uint64_t count) { return engine_() % count; }
    bool one_in(std::uint64_t count) { return below(count) == 0; }

private:
    std::mt19937_64 engine_;
};

template <typename Condition>
bool eventually(Condition condition) {
    const auto deadline = Clock::now() + std::chrono::seconds{20};
    while (!condition()) {
        if (Clock::now() > deadline) {
            return false;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    return true;
}

template <typename Field>
Numbers column(const std::vector<StoredRecord>& records, Field field) {
    Numbers values;
    values.reserve(records.size());
    for (const auto& record : records) {
        values.push_back(record.*field);
    }
    return values;
}

/// Fragments of these sources, each of which covers `span` ticks.
inline Stream fragments_of(std::vector<SourceId> sources, std::uint32_t span = 10) {
    return {.groups = {{PacketFormat{.span = span}, std::move(sources)}}, .max_payload = 64};
}

/// Whether no data record comes behind a watermark.
inline bool keeps_its_watermarks(const std::vector<StoredRecord>& records) {
    Ticks watermark = 0;
    for (const auto& record : records) {
        const Ticks time = record.kind == Kind::decision ? record.items<Window>().front().begin : record.timestamp;
        if (record.kind == Kind::watermark) {
            watermark = record.timestamp;
        } else if (record.is_data() && time < watermark) {
            return false;
        }
    }
    return true;
}

}  // namespace daqling::test
