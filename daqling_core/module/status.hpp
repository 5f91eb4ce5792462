#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daqling_core/module/counter.hpp"
#include "daqling_core/module/plot.hpp"
#include "daqling_core/module/spec.hpp"
#include "daqling_core/platform/doorbell.hpp"
#include "daqling_core/platform/memory.hpp"

namespace daqling {

enum class Phase : std::uint8_t { ready, starting, running, finished, failed };

constexpr bool is_active(Phase phase) { return phase == Phase::starting || phase == Phase::running; }

/// What a module's thread is doing.
enum class Activity : std::uint8_t {
    working,  ///< Or waiting for a time or a device, which needs no other module.
    waiting_for_input,
    waiting_for_space,
};

/// What a count above zero, or a note, means for the run.
enum class Effect : std::uint8_t {
    none,
    irreproducible,  ///< The same data might give another result.
    loss,            ///< The run is lossy.
    failure,         ///< The run has failed.
};

/// A module's status at one moment.
struct ModuleSnapshot {
    struct Count {
        std::string name;
        std::uint64_t value = 0;
        Effect effect = Effect::none;
        std::string meaning;
    };
    struct Link {
        std::uint64_t read = 0;
        std::uint64_t skipped = 0;
    };
    struct Source {
        std::uint64_t received = 0;
        std::uint64_t lost = 0;
        std::uint64_t duplicate = 0;
        std::uint64_t reordered = 0;
        std::uint64_t resyncs = 0;
    };
    struct Note {
        Effect effect = Effect::none;
        std::string text;
    };
    struct Alarm {
        std::string name;
        std::string text;
        bool active = false;
        std::uint32_t times = 0;  ///< How often it has been raised.
        std::chrono::system_clock::time_point first_raised;
        std::chrono::system_clock::time_point last_change;
    };

    Phase phase = Phase::ready;
    Activity activity = Activity::working;
    std::uint64_t steps = 0;  ///< Grows whenever it gets something done.
    std::uint64_t naps = 0;   ///< Grows whenever it has looked, and must wait on.
    Duration cpu_time{};
    std::uint32_t restarts = 0;
    bool has_run = false;  ///< It has come through its start, whatever has become of it since.
    std::vector<Count> counters;
    std::vector<Link> inputs;
    std::map<SourceId, Source> sources;
    std::vector<Note> notes;
    std::vector<Alarm> alarms;
    std::vector<std::filesystem::path> folders;

    /// The counter of that name, or 0.
    [[nodiscard]] std::uint64_t count(std::string_view name) const;
};

/// A module's doorbell, counters and notes, in shared memory. Updating them costs next to nothing, and they can be
/// read while its process is frozen and after it has died. One thread at a time writes.
class Status {
public:
    struct Shared {
        Doorbell doorbell;
        std::atomic<Phase> phase;
        std::atomic<Activity> activity;
        std::atomic<bool> has_run;  ///< Its phase has been `running` in this run.
        Counter::Word steps;
        Counter::Word naps;
        Counter::Word cpu_nanoseconds;
        std::atomic<std::uint32_t> restarts;
        std::atomic<std::uint32_t> counters;
        std::atomic<std::uint32_t> sources;
        std::atomic<std::uint32_t> alarms;
        std::atomic<std::uint32_t> plots;
        std::atomic<std::uint32_t> journal_bytes;
    };

    struct Link {
        Counter::Word read;
        Counter::Word skipped;
    };

    /// With an empty `path` it has no name.
    static std::shared_ptr<Status> create(const std::filesystem::path& path, const ModuleSpec& spec);
    /// Without a `spec`, only `shared()` may be used.
    static std::shared_ptr<Status> open(const std::filesystem::path& path, const ModuleSpec& spec = {});
    static std::uint64_t file_bytes(const ModuleSpec& spec);

    Status(const File& file, const ModuleSpec& spec);

    [[nodiscard]] Shared& shared() const { return *reinterpret_cast<Shared*>(mapping_.data()); }
    [[nodiscard]] Link& link(std::size_t input) const;

    /// Forgets the last run.
    void reset();
    /// For a module's successor in a run. Counters and notes stay, alarms are cleared, and plots begin anew.
    void resume(std::uint32_t restarts);
    /// Takes the counters from the `first` on, and the sources' accounts, back to 0.
    void recount(std::size_t first);
    Counter counter(std::string_view name, Effect effect, std::string_view meaning);
    /// Call it once for each source.
    SourceCounters add_source(SourceId source);
    Plot add_plot(std::string_view name, const PlotAxes& axes);
    void note(Effect effect, std::string_view text);
    /// These return whether that is a change.
    bool raise_alarm(std::string_view name, std::string_view text);
    bool clear_alarm(std::string_view name);
    void add_folder(const std::filesystem::path& folder);

    [[nodiscard]] ModuleSnapshot snapshot() const;
    [[nodiscard]] std::vector<PlotSnapshot> plots() const;

private:
    struct Body;
    struct SourceSlot;

    [[nodiscard]] Body& body() const { return *reinterpret_cast<Body*>(mapping_.data()); }
    [[nodiscard]] std::span<Plot::Point> plot_points() const;
    [[nodiscard]] std::span<SourceSlot> source_slots() const;
    void append(char tag, std::string_view text, bool vital);

    Mapping mapping_;
    std::size_t inputs_;
    std::size_t plot_points_;
    std::set<std::string, std::less<>> unlisted_alarms_;
    std::map<SourceId, SourceSlot*> inherited_sources_;
};

}  // namespace daqling
