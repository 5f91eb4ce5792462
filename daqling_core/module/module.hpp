#pragma once

// The one header that a module's author includes.

#include <memory>
#include <optional>

#include "daqling_core/interface.hpp"
#include "daqling_core/module/context.hpp"
#include "daqling_core/module/description.hpp"
#include "daqling_core/module/planner.hpp"
#include "daqling_core/module/quiet_watch.hpp"
#include "daqling_core/module/turn_check.hpp"
#include "daqling_core/module/workers.hpp"

namespace daqling {

/// What a step says about the next one.
struct Progress {
    enum class State : std::uint8_t { busy, idle, done };

    State state = State::busy;
    std::optional<Duration> wake_after;

    /// Step again at once.
    static constexpr Progress busy() { return {State::busy, {}}; }
    /// Step again when an input has news, or after `wake_after`; and in any case a few times a second.
    static constexpr Progress idle(std::optional<Duration> wake_after = {}) { return {State::idle, wake_after}; }
    /// The module's run is over, and its output ends.
    static constexpr Progress done() { return {State::done, {}}; }
};

/// A module is made at the start of each run and destroyed at its end, on a thread of its own. An exception from it
/// fails the run, with its message in the report. A module has:
///
///     struct Settings { ... };
///     static void describe(Description<Settings>&);
///     static void plan(const Settings&, Planner&);   // optional, but a source describes its output here
///     a constructor (const Settings&, Context&)
///     class Resource;   // optional: made from the settings at configure, and kept until shutdown
///
/// Most derive from `Source`, `Processor` or `Sink`. One that holds records back, or picks which input to read,
/// derives from `Module` itself.
class Module {
public:
    static constexpr bool has_inputs = true;
    static constexpr bool has_output = true;
    static constexpr bool can_run_in_line = false;

    Module() = default;
    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;
    virtual ~Module() = default;

    /// Does a batch of work, and returns within milliseconds unless its output is full.
    virtual Progress step(Context& context) = 0;
};

/// Makes records. It is not called while the run is paused.
class Source : public Module {
public:
    static constexpr bool has_inputs = false;

    /// Writes a batch.
    virtual Progress generate(Output& output) = 0;
    /// Called once, after `generate` is done or when the run is stopped.
    virtual void finish(Output& /*output*/) {}

    Progress step(Context& context) final;
};

/// Turns the records of its inputs into others.
class Processor : public Module {
public:
    /// Called for each data record.
    virtual void process(const Record& record, Output& output) = 0;
    /// Called when the earliest watermark of the inputs moves on. Unless overridden, it is passed on. Where time is
    /// matched it leaves out an input that `QuietWatch` finds silent, whose sources are then marked as absent.
    virtual void advance(Ticks watermark, Output& output) { output.watermark(watermark); }
    /// Called for each marker other than a watermark. Unless overridden, it is passed on.
    virtual void mark(const Record& marker, Output& output) { output.write(marker); }
    /// Called once, when all inputs have ended.
    virtual void finish(Output& /*output*/) {}

    Progress step(Context& context) override;

private:
    /// What it takes to match several inputs by time.
    struct Matching {
        QuietWatch quiet;
        TurnCheck turns;
    };

    void watch_inputs(Context& context);
    void catch_up(Context& context);
    void read(std::size_t index, Context& context);

    Ticks watermark_ = 0;
    std::optional<Matching> matching_;
};

/// Takes records, and has no output.
class Sink : public Module {
public:
    static constexpr bool has_output = false;

    /// Called for each data record.
    virtual void consume(const Record& record) = 0;
    /// Called for each marker.
    virtual void mark(const Record& /*marker*/) {}
    /// Called once, when all inputs have ended.
    virtual void finish() {}

    Progress step(Context& context) final;
};

/// The class's constructor gets `more` after its context.
template <typename Class, typename... More>
ModuleType make_module_type(const std::string& name, const More&... more) {
    using Settings = typename Class::Settings;
    ModuleType type{{.defaults = std::make_any<Settings>()}, name};
    type.has_output = Class::has_output;
    type.can_run_in_line = Class::can_run_in_line;
    if constexpr (Class::has_inputs) {
        type.accepts = {Content::fragments, Content::hits, Content::decisions};
    }
    Description<Settings> description{type};
    Class::describe(description);
    type.plan = []([[maybe_unused]] const std::any& settings, [[maybe_unused]] Planner& planner) {
        if constexpr (requires { &Class::plan; }) {
            Class::plan(std::any_cast<const Settings&>(settings), planner);
        }
    };
    if constexpr (requires { typename Class::Resource; }) {
        type.acquire = [](const std::any& settings) {
            return std::any{std::make_shared<typename Class::Resource>(std::any_cast<const Settings&>(settings))};
        };
    }
    type.create = [more...](const std::any& settings, Context& context) -> std::unique_ptr<Module> {
        return std::make_unique<Class>(std::any_cast<const Settings&>(settings), context, more...);
    };
    return type;
}

/// What a plug-in exports. Its label is sought in its file before that is loaded, so the first words of the label
/// stay the same in every release.
struct Plugin {
    const char* label;
    ModuleType (*make_type)();
};

}  // namespace daqling

/// Makes `Class` the plug-in for modules of type `name`. The plug-in's file must be `<name>.so`.
#define DAQLING_MODULE(Class, name)                                                           \
    extern "C" __attribute__((visibility("default"))) const ::daqling::Plugin daqling_plugin{ \
        "daqling plug-in for " DAQLING_INTERFACE, [] { return ::daqling::make_module_type<Class>(name); }};
