#pragma once

#include <functional>
#include <span>
#include <vector>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// A whole event. It is valid until the call that was given it returns.
class EventView {
public:
    using Fragments = std::span<const std::reference_wrapper<const Record>>;

    EventView(const Record& opening, Fragments fragments, const Record& closing)
        : opening_{opening}, fragments_{fragments}, closing_{closing} {}

    [[nodiscard]] std::uint64_t number() const { return opening_.sequence; }
    [[nodiscard]] Ticks timestamp() const { return closing_.timestamp; }
    [[nodiscard]] Window window() const { return opening_.as<EventOpening>().window; }
    [[nodiscard]] std::uint64_t fired() const { return opening_.as<EventOpening>().fired; }
    /// As in `for (const Record& fragment : event.fragments())`.
    [[nodiscard]] Fragments fragments() const { return fragments_; }
    [[nodiscard]] bool is_complete() const { return !closing_.has(flag::incomplete); }
    [[nodiscard]] bool is_cut() const { return closing_.has(flag::cut); }
    [[nodiscard]] std::span<const Missing> missing() const { return closing_.items<Missing>(); }
    /// All its records in a row, from the opening to the closing.
    [[nodiscard]] std::span<const std::byte> bytes() const {
        return {opening_.bytes().data(), closing_.bytes().data() + closing_.bytes().size()};
    }

private:
    const Record& opening_;
    Fragments fragments_;
    const Record& closing_;
};

/// Judges whole events, and passes on those that it accepts, unchanged. What lies between events is passed on too.
///
/// Its `describe` calls `accepts({Content::events})`. An event is judged where it lies in the ring. One that would take
/// more than half of that is copied out.
class EventFilter : public Module {
public:
    explicit EventFilter(Context& context);

    virtual bool accept(const EventView& event) = 0;
    /// Called once, when all inputs have ended.
    virtual void finish() {}

    Progress step(Context& context) final;

private:
    void read(Input& input, Context& context);
    void gather(Input& input, const Record& record);
    void judge(Output& output);
    void forget_event();

    // Of the event in hand:
    Input* input_ = nullptr;
    std::span<const std::byte> event_;  ///< In the ring, or else all of `copy_`.
    std::vector<std::byte> copy_;
    std::vector<std::reference_wrapper<const Record>> fragments_;

    Counter accepted_;
    Counter rejected_;
    Counter torn_;
};

}  // namespace daqling
