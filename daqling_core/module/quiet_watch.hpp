#pragma once

#include <optional>
#include <vector>

#include "daqling_core/module/context.hpp"

namespace daqling {

/// Tells a module that matches its inputs by time which of them not to wait for.
///
/// An input from the network is *silent* once nothing at all has come from it for 2 s of wall time while another went
/// on past it, or sooner if that other is about to overflow. It is taken back with its next record. Nothing is judged
/// in a pause, when all are quiet together, or of an input whose producer is held back. Only an overflow ends the wait
/// for one that is delayed between hosts.
class QuietWatch {
public:
    /// Watches the `inputs`, and knows them by their index there.
    QuietWatch(Context& context, const std::vector<Input*>& inputs);

    /// Takes a trigger that is not among the inputs as evidence that the detector goes on. It is never judged itself.
    void consult(const Input& decisions);
    /// Call it at the start of each step. Returns the inputs that have just become silent.
    std::vector<std::size_t> update();
    [[nodiscard]] bool is_silent(std::size_t input) const { return watched_[input].silent; }

private:
    struct Watched {
        const Input* input;
        Position head = 0;
        /// Its head at `marked_at`. Since `marked_before`, it has written at least an eighth of its ring.
        Position mark = head;
        Duration marked_at{};
        std::optional<Duration> marked_before;
        Ticks reached = 0;
        Duration heard_at{};
        std::optional<Duration> suspected_at;
        bool silent = false;
        bool was_silent = false;
    };

    void listen(Watched& watched, Duration now);
    [[nodiscard]] bool is_overdue(Watched& watched, Duration now);
    void declare_silent(Watched& watched);

    Context& context_;
    std::size_t judged_;  ///< The rest of `watched_` are triggers.
    std::vector<Watched> watched_;
    bool any_fed_live_ = false;
};

}  // namespace daqling
