#pragma once

#include <deque>

#include "daqling_core/module/planner.hpp"
#include "modules/recorder/history.hpp"

namespace daqling {

/// What a recorder does in the mode "on_command": it turns commands into recordings, which all inputs follow.
class OnCommand {
public:
    struct Request {
        DataSpan duration;
        std::optional<DataSpan> start;
    };

    static void plan(DataSpan history, Planner& planner);

    /// There is a chunker for each input.
    OnCommand(DataSpan history, FileSeries& files, std::deque<StreamChunker>& chunkers, Context& context);

    /// These return their answer, and throw to refuse.
    std::string record(const Request& request);
    std::string stop();

    /// Reads the inputs, and records up to about `budget` bytes of each. Returns how many it recorded.
    std::uint64_t take(std::uint64_t budget);
    /// Says what the end of the run has cut short.
    void finish();

    [[nodiscard]] Position needs_from(std::size_t input) const { return inputs_.at(input).cursor(); }
    [[nodiscard]] bool ended() const;

private:
    /// The data time, as the input that has come farthest tells it.
    [[nodiscard]] std::optional<Ticks> now() const;
    std::string add(const Request& request, Ticks time);
    [[nodiscard]] double seconds(Ticks ticks) const { return static_cast<double>(ticks) / clock_hz_; }

    Context& context_;
    FileSeries& files_;
    double clock_hz_;
    Ticks history_;
    Schedule schedule_;
    std::deque<History> inputs_;
    std::vector<Request> early_;  ///< They came before any data, which alone tell the time.
    Counter recordings_;
};

}  // namespace daqling
