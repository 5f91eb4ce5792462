#include "daqling_core/control/snapshot_text.hpp"

#include <algorithm>

namespace daqling {
namespace {

template <typename Range, typename Write>
Value write_each(const Range& items, Write write) {
    Value::List list;
    list.reserve(items.size());
    std::ranges::transform(items, std::back_inserter(list), write);
    return Value::list(std::move(list));
}

template <typename Enum>
Value code_of(Enum value) {
    return static_cast<int>(value);
}

/// Takes the items of a list in turn.
class Items {
public:
    explicit Items(const Value& list) : items_{list.as_list()} {}

    const Value& next() { return items_.at(next_++); }
    std::uint64_t number() { return next().as_integer<std::uint64_t>(); }
    std::uint32_t small_number() { return next().as_integer<std::uint32_t>(); }
    const std::string& text() { return next().as_text(); }

    template <typename Enum>
    Enum code(Enum last) {
        return static_cast<Enum>(next().as_integer(0, static_cast<int>(last)));
    }

    /// The next is a list of lists.
    template <typename Read>
    void each(Read read) {
        for (const auto& item : next().as_list()) {
            read(Items{item});
        }
    }

private:
    const Value::List& items_;
    std::size_t next_ = 0;
};

}  // namespace

ModuleReading ModuleReading::read(const Value& value, Duration clock_offset) {
    Items all{value};
    ModuleReading reading{{.phase = all.code(Phase::failed),
                           .activity = all.code(Activity::waiting_for_space),
                           .steps = all.number(),
                           .naps = all.number(),
                           .cpu_time = Duration{all.next().as_integer<std::int64_t>()},
                           .restarts = all.small_number(),
                           .has_run = all.next().as_bool()}};
    ModuleSnapshot& module = reading.snapshot;
    const auto time = [&](Items& items) {
        // Half the range, which leaves the other half for the offset.
        constexpr std::int64_t latest = std::int64_t{1} << 62U;
        const Duration since_epoch{items.next().as_integer<std::int64_t>(-latest, latest)};
        return std::chrono::system_clock::time_point{since_epoch - clock_offset};
    };
    all.each(
        [&](Items it) { module.counters.push_back({it.text(), it.number(), it.code(Effect::failure), it.text()}); });
    all.each([&](Items it) { module.inputs.push_back({it.number(), it.number()}); });
    all.each([&](Items it) {
        const SourceId source = it.small_number();
        module.sources[source] = {it.number(), it.number(), it.number(), it.number(), it.number()};
    });
    all.each([&](Items it) { module.notes.push_back({it.code(Effect::failure), it.text()}); });
    all.each([&](Items it) {
        module.alarms.push_back({it.text(), it.text(), it.next().as_bool(), it.small_number(), time(it), time(it)});
    });
    reading.levels.path = all.text();
    for (const auto& bytes : all.next().as_list()) {
        reading.levels.unreleased.push_back(bytes.as_integer<std::uint64_t>());
    }
    return reading;
}

Value ModuleReading::write() const {
    const ModuleSnapshot& module = snapshot;
    const auto time = [](std::chrono::system_clock::time_point point) {
        return std::int64_t{Duration{point.time_since_epoch()}.count()};
    };
    return Value::list(
        {code_of(module.phase), code_of(module.activity), module.steps, module.naps,
         std::int64_t{module.cpu_time.count()}, module.restarts, module.has_run,
         // A counter's meaning matters only once it counts.
         write_each(module.counters,
                    [](const auto& it) {
                        return Value::list({it.name, it.value, code_of(it.effect), it.value > 0 ? it.meaning : ""});
                    }),
         write_each(module.inputs, [](const auto& it) { return Value::list({it.read, it.skipped}); }),
         write_each(module.sources,
                    [](const auto& entry) {
                        const auto& [id, it] = entry;
                        return Value::list({id, it.received, it.lost, it.duplicate, it.reordered, it.resyncs});
                    }),
         write_each(module.notes, [](const auto& it) { return Value::list({code_of(it.effect), it.text}); }),
         write_each(module.alarms,
                    [&](const auto& it) {
                        return Value::list(
                            {it.name, it.text, it.active, it.times, time(it.first_raised), time(it.last_change)});
                    }),
         levels.path, Value::list_of(levels.unreleased)});
}

}  // namespace daqling
