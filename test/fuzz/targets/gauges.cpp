// A module's gauges, as an agent sends them.

#include "daqling_core/control/snapshot_text.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds readings() {
    return {ModuleReading{{.counters = {{"lost", 1, Effect::loss, "were lost"}},
                           .inputs = {{2, 3}},
                           .sources = {{4, {5}}},
                           .notes = {{Effect::none, "a note"}},
                           .alarms = {{"silent", "it is", true, 1}}},
                          {"ring", {6}}}
                .write()
                .dump()};
}

void read_gauges(Tape tape) {
    const Value value = tape.json();
    round_trip(
        value, [](const Value& text) { return refusable([&] { return ModuleReading::read(text, {}); }); },
        std::mem_fn(&ModuleReading::write));
    for (const int hours : {-1, 1}) {
        ModuleReading::read(value, std::chrono::hours{hours});
    }
}

const Target gauges_target{"gauges", readings, read_gauges};

}  // namespace
}  // namespace daqling::fuzz
