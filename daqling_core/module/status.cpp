#include "daqling_core/module/status.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <limits>

namespace daqling {
namespace {

constexpr std::size_t max_counters = 128;
constexpr std::size_t max_alarms = 32;
constexpr std::size_t max_plots = 64;
constexpr std::string_view further_alarms = "further alarms";
constexpr std::size_t journal_capacity = 32U << 10U;
constexpr std::size_t longest_note = 4096;
constexpr char folder_tag = 'F';

template <std::size_t size>
void copy_text(std::string_view text, std::array<char, size>& into) {
    into.at(text.copy(into.data(), size - 1)) = '\0';
}

}  // namespace

/// In the file, this is followed by a `Link` for each input, by the plots' points, and then by the slots for sources.
struct Status::Body {
    struct CounterSlot {
        Counter::Word value;
        Effect effect;
        std::array<char, 47> name;
        std::array<char, 136> meaning;
    };

    struct AlarmSlot {
        std::atomic<std::uint32_t> changes;  ///< Odd while it is active.
        std::atomic<std::chrono::system_clock::time_point> last_change;
        std::chrono::system_clock::time_point first_raised;
        std::array<char, 72> name;
        std::array<char, 416> text;

        /// Returns whether that is a change.
        bool set(bool active) {
            if ((changes % 2 == 1) == active) {
                return false;
            }
            last_change = std::chrono::system_clock::now();
            ++changes;
            return true;
        }
    };

    struct PlotSlot {
        std::size_t first_point;
        std::size_t points;
        std::array<char, 48> name;
        std::array<char, 64> x_label;
        std::array<char, 64> y_label;
    };

    AlarmSlot* find_alarm(std::string_view name) {
        for (auto& slot : std::span{alarms}.first(shared.alarms)) {
            if (slot.name.data() == name.substr(0, slot.name.size() - 1)) {
                return &slot;
            }
        }
        return nullptr;
    }

    Shared shared;
    std::array<AlarmSlot, max_alarms + 1> alarms;  ///< The last stands for all that find no place.
    std::array<CounterSlot, max_counters> counters;
    std::array<PlotSlot, max_plots> plots;
    std::array<char, journal_capacity> journal;  ///< Entries of a tag, a text and a zero.
    /// Of a module that learns sources. Its last page may have room for more than its readers have planned for.
    std::size_t most_sources;
};

struct Status::SourceSlot {
    SourceId source;
    Counter::Word received;
    Counter::Word lost;
    Counter::Word duplicate;
    Counter::Word reordered;
    Counter::Word resyncs;
    SequenceTracker::Bookmark bookmark;

    void clear() { received = lost = duplicate = reordered = resyncs = 0; }
    SourceCounters counters() {
        return {Counter{received}, Counter{lost}, Counter{duplicate}, Counter{reordered}, Counter{resyncs}, &bookmark};
    }
};

std::uint64_t ModuleSnapshot::count(std::string_view name) const {
    const auto found = std::ranges::find(counters, name, &Count::name);
    return found == counters.end() ? 0 : found->value;
}

std::uint64_t Status::file_bytes(const ModuleSpec& spec) {
    const std::size_t sources = spec.is_source() && spec.output ? spec.output->most_sources() : 0;
    return round_up(sizeof(Body) + spec.inputs.size() * sizeof(Link) + spec.plot_points * sizeof(Plot::Point) +
                        sources * sizeof(SourceSlot),
                    page_bytes);
}

std::shared_ptr<Status> Status::create(const std::filesystem::path& path, const ModuleSpec& spec) {
    auto status = std::make_shared<Status>(create_shared_file(path, file_bytes(spec)), spec);
    const bool learns = spec.output && spec.output->learns_sources;
    status->body().most_sources = learns ? spec.output->most_sources() : std::numeric_limits<std::size_t>::max();
    return status;
}

std::shared_ptr<Status> Status::open(const std::filesystem::path& path, const ModuleSpec& spec) {
    return std::make_shared<Status>(File{path, O_RDWR}, spec);
}

Status::Status(const File& file, const ModuleSpec& spec)
    : mapping_{file}, inputs_{spec.inputs.size()}, plot_points_{spec.plot_points} {
    if (mapping_.bytes().size() < file_bytes(spec)) {
        throw Error{"{} is not a status block of this version", file.path().string()};
    }
}

Status::Link& Status::link(std::size_t input) const {
    return reinterpret_cast<Link*>(mapping_.data() + sizeof(Body))[input];
}

std::span<Plot::Point> Status::plot_points() const {
    return {reinterpret_cast<Plot::Point*>(mapping_.data() + sizeof(Body) + inputs_ * sizeof(Link)), plot_points_};
}

std::span<Status::SourceSlot> Status::source_slots() const {
    const auto rest = mapping_.bytes().subspan(sizeof(Body) + inputs_ * sizeof(Link) + plot_points().size_bytes());
    return {reinterpret_cast<SourceSlot*>(rest.data()), rest.size() / sizeof(SourceSlot)};
}

void Status::reset() {
    auto& words = shared();
    words.counters = words.sources = words.alarms = words.plots = words.journal_bytes = 0;
    words.restarts = 0;
    words.has_run = false;
    unlisted_alarms_.clear();
    inherited_sources_.clear();
    words.cpu_nanoseconds = 0;
    words.activity = Activity::working;
    for (std::size_t input = 0; input < inputs_; ++input) {
        link(input).read = link(input).skipped = 0;
    }
}

void Status::resume(std::uint32_t restarts) {
    auto& words = shared();
    words.plots = 0;
    words.activity = Activity::working;
    for (auto& slot : std::span{body().alarms}.first(words.alarms)) {
        slot.set(false);
    }
    for (auto& slot : source_slots().first(words.sources)) {
        inherited_sources_[slot.source] = &slot;
    }
    words.phase = Phase::starting;
    words.restarts = restarts;
}

void Status::recount(std::size_t first) {
    for (auto& slot : std::span{body().counters}.first(shared().counters).subspan(first)) {
        slot.value = 0;
    }
    std::ranges::for_each(source_slots().first(shared().sources), &SourceSlot::clear);
}

Counter Status::counter(std::string_view name, Effect effect, std::string_view meaning) {
    const auto used = shared().counters.load();
    for (auto& slot : std::span{body().counters}.first(used)) {
        if (slot.name.data() == name) {
            return Counter{slot.value};
        }
    }
    if (used == max_counters || name.size() >= sizeof(Body::CounterSlot::name)) {
        throw Error{R"(cannot add the counter "{}": a module has at most {}, with names of up to {} bytes)", name,
                    max_counters, sizeof(Body::CounterSlot::name) - 1};
    }
    auto& slot = body().counters.at(used);
    slot.value = 0;
    slot.effect = effect;
    copy_text(name, slot.name);
    copy_text(meaning, slot.meaning);
    shared().counters = used + 1;
    return Counter{slot.value};
}

SourceCounters Status::add_source(SourceId source) {
    if (const auto found = inherited_sources_.find(source); found != inherited_sources_.end()) {
        return found->second->counters();
    }
    const auto used = shared().sources.load();
    if (used == std::min(source_slots().size(), body().most_sources)) {
        throw Error{"source {} is one more than its plan described", source};
    }
    auto& slot = source_slots()[used];
    slot.source = source;
    slot.clear();
    shared().sources = used + 1;
    return slot.counters();
}

Plot Status::add_plot(std::string_view name, const PlotAxes& axes) {
    const auto used = std::span{body().plots}.first(shared().plots);
    const std::size_t first = used.empty() ? 0 : used.back().first_point + used.back().points;
    if (used.size() == max_plots || name.size() >= sizeof(Body::PlotSlot::name) ||
        std::ranges::any_of(used, [&](const auto& slot) { return slot.name.data() == name; })) {
        throw Error{R"(cannot add the plot "{}": a module has at most {}, with distinct names of up to {} bytes)", name,
                    max_plots, sizeof(Body::PlotSlot::name) - 1};
    }
    if (axes.points > plot_points_ - first) {
        throw Error{
            R"(cannot add the plot "{}": its plots have room for {} points. Call `reserve_plot_points` in `plan`)",
            name, plot_points_};
    }
    auto& slot = body().plots.at(used.size());
    slot.first_point = first;
    slot.points = axes.points;
    copy_text(name, slot.name);
    copy_text(axes.x_label, slot.x_label);
    copy_text(axes.y_label, slot.y_label);
    Plot plot{plot_points().subspan(first, axes.points), axes.low, axes.high};
    const double step = (axes.high - axes.low) / static_cast<double>(std::max<std::size_t>(axes.points, 1));
    for (std::size_t index = 0; index < axes.points; ++index) {
        plot.set(index, axes.low + static_cast<double>(index) * step, std::nan(""));
    }
    ++shared().plots;
    return plot;
}

std::vector<PlotSnapshot> Status::plots() const {
    std::vector<PlotSnapshot> all;
    for (const auto& slot : std::span{body().plots}.first(shared().plots)) {
        std::vector<std::pair<double, double>> shown;
        for (const auto& point : plot_points().subspan(slot.first_point, slot.points)) {
            if (const double y = point.y; std::isfinite(y) && std::isfinite(point.x)) {
                shown.emplace_back(point.x, y);
            }
        }
        std::ranges::sort(shown);
        PlotSnapshot& plot = all.emplace_back(PlotSnapshot{slot.name.data(), slot.x_label.data(), slot.y_label.data()});
        for (const auto& [x, y] : shown) {
            plot.x.push_back(x);
            plot.y.push_back(y);
        }
    }
    return all;
}

void Status::note(Effect effect, std::string_view text) {
    append(static_cast<char>('0' + static_cast<int>(effect)), text, effect == Effect::failure);
}

bool Status::raise_alarm(std::string_view name, std::string_view text) {
    if (auto* slot = body().find_alarm(name)) {
        return slot->set(true);
    }
    const auto used = shared().alarms.load();
    if (used >= max_alarms && name != further_alarms) {
        raise_alarm(further_alarms, "has more alarms than can be shown. See its log");
        return unlisted_alarms_.emplace(name).second;
    }
    auto& slot = body().alarms.at(used);
    slot.changes = 0;
    slot.first_raised = std::chrono::system_clock::now();
    copy_text(name, slot.name);
    copy_text(text, slot.text);
    slot.set(true);
    shared().alarms = used + 1;
    return true;
}

bool Status::clear_alarm(std::string_view name) {
    if (const auto unlisted = unlisted_alarms_.find(name); unlisted != unlisted_alarms_.end()) {
        unlisted_alarms_.erase(unlisted);
        return !unlisted_alarms_.empty() || clear_alarm(further_alarms);
    }
    auto* slot = body().find_alarm(name);
    return slot != nullptr && slot->set(false);
}

void Status::add_folder(const std::filesystem::path& folder) { append(folder_tag, folder.native(), true); }

void Status::append(char tag, std::string_view text, bool vital) {
    const std::size_t used = shared().journal_bytes.load();
    if (!vital && used >= journal_capacity / 2) {
        // The log has every note. Here, one line for each effect keeps the verdict right and room for a failure.
        text = "has more to say than the report can hold. See its log.";
        if (std::string_view{body().journal.data(), used}.find(tag + std::string{text}) != std::string_view::npos) {
            return;
        }
    }
    const std::string entry = tag + std::string{text.substr(0, std::min(text.find('\0'), longest_note))} + '\0';
    if (used + entry.size() <= journal_capacity) {
        std::ranges::copy(entry, &body().journal.at(used));
        shared().journal_bytes = static_cast<std::uint32_t>(used + entry.size());
    }
}

ModuleSnapshot Status::snapshot() const {
    const auto& words = shared();
    // A block may outlive its system, and is then read by the next.
    if (words.counters > max_counters || words.sources > source_slots().size() || words.alarms > body().alarms.size() ||
        words.journal_bytes > journal_capacity) {
        throw Error{"the status block in shared memory has been overwritten"};
    }
    const std::uint32_t restarts = words.restarts;  // Before the phase, which is then not that of an earlier life.
    // The phase next: a module that is seen to be finished has written all the rest.
    ModuleSnapshot result{.phase = words.phase,
                          .activity = words.activity,
                          .steps = words.steps,
                          .naps = words.naps,
                          .cpu_time = Duration{words.cpu_nanoseconds.load()},
                          .restarts = restarts,
                          .has_run = words.has_run};
    for (const auto& slot : std::span{body().counters}.first(words.counters)) {
        result.counters.push_back({slot.name.data(), slot.value, slot.effect, slot.meaning.data()});
    }
    for (std::size_t input = 0; input < inputs_; ++input) {
        result.inputs.push_back({link(input).read, link(input).skipped});
    }
    for (const auto& slot : source_slots().first(words.sources)) {
        result.sources[slot.source] = {slot.received, slot.lost, slot.duplicate, slot.reordered, slot.resyncs};
    }
    for (const auto& slot : std::span{body().alarms}.first(words.alarms)) {
        const std::uint32_t changes = slot.changes;
        result.alarms.push_back({slot.name.data(), slot.text.data(), changes % 2 == 1, (changes + 1) / 2,
                                 slot.first_raised, slot.last_change});
    }
    for (std::string_view journal{body().journal.data(), words.journal_bytes}; !journal.empty();) {
        const auto entry = journal.substr(0, journal.find('\0'));
        if (entry.empty() || entry.size() == journal.size()) {
            throw Error{"the notes in shared memory have been overwritten"};
        }
        if (entry.front() == folder_tag) {
            result.folders.emplace_back(entry.substr(1));
        } else {
            result.notes.push_back({static_cast<Effect>(entry.front() - '0'), std::string{entry.substr(1)}});
        }
        journal.remove_prefix(entry.size() + 1);
    }
    return result;
}

}  // namespace daqling
