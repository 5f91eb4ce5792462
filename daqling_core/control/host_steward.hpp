#pragma once

#include <map>
#include <memory>
#include <optional>

#include "daqling_core/control/local_site.hpp"

namespace daqling {

/// Does on one of several hosts what a controller does on its own: it keeps the nodes' socket, reads the gauges, and
/// makes the runs' folders. An `Agent` gives it the controller's word, from one thread.
class HostSteward {
public:
    /// Bytes that a module's log has gained.
    struct LogPiece {
        std::uint64_t run = 0;
        std::size_t module = 0;
        std::uint64_t offset = 0;
        std::string bytes;
    };

    HostSteward(const Workspace& workspace, const Registry& registry) : workspace_{workspace}, registry_{registry} {}

    /// Empty for a request that is not its own.
    std::optional<Value> serve(const Value& request);
    void pass_on(std::size_t node, Value letter);
    void kill(std::size_t node, int pid);

    /// What the nodes have sent, each as `[node, body]`.
    Value take_letters();
    /// Whether a phase has changed, or a node has died, since the last `take_state`.
    [[nodiscard]] bool has_changed() const { return outline() != outline_; }
    /// The last has the files as they are now.
    Value take_state(bool is_last);
    std::vector<LogPiece> take_logs();

    /// Null before it is briefed.
    [[nodiscard]] const std::shared_ptr<const Plan>& plan() const { return plan_; }
    [[nodiscard]] LocalPost* post() const { return post_.get(); }
    [[nodiscard]] bool is_in_run() const { return run_.has_value(); }
    /// Between two states, during a run.
    [[nodiscard]] Duration period() const { return period_; }

private:
    void brief(const Value& request);
    Value check_output(const Value& request);
    void open_run(std::uint64_t number);
    Value close_run();
    [[nodiscard]] Value files() const;
    [[nodiscard]] bool is_alive(std::size_t node) const {
        return pids_[node] != 0 && post_->is_alive(node, pids_[node]);
    }
    /// Whether its status block may be read.
    [[nodiscard]] bool is_readable(std::size_t module) const;
    [[nodiscard]] std::vector<int> outline() const;

    const Workspace& workspace_;
    const Registry& registry_;
    std::string host_;
    std::shared_ptr<const Plan> plan_;
    Duration period_{};
    std::unique_ptr<LocalPost> post_;
    std::unique_ptr<LocalGauges> gauges_;
    std::vector<int> pids_;
    std::map<std::size_t, std::uint64_t> preparing_;  ///< Nodes that are resetting their status blocks, and the letter.
    std::vector<int> outline_;
    std::filesystem::path output_;
    std::optional<RunInfo> run_;
    std::vector<std::uint64_t> log_offsets_;
    std::vector<LogPiece> closing_logs_;  ///< Of a run that is closed.
    Clock::time_point files_listed_at_;
};

}  // namespace daqling
