#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "daqling_core/control/site.hpp"
#include "daqling_core/control/snapshot_text.hpp"
#include "daqling_core/control/switchboard.hpp"
#include "daqling_core/topology/host_plan.hpp"

namespace daqling {

/// Where a launcher has started a host's agent.
struct HostContact {
    std::string endpoint;
    std::string address;              ///< Numeric. The host's links listen there.
    std::optional<Keys> keys;         ///< Of the agent, if they are not the system's.
    Value details = Value::object();  ///< What else the status and the report say of the host.
};

/// The controller's view of its hosts, through their agents, from one launch of those to their end.
///
/// It keeps what each host has last told, so nothing here waits for a host unless it says so. A host is *away* while it
/// is quiet, and *lost* for good once that has outlasted the patience: its nodes then count as dead. Hosts are known by
/// their index in the plan. Any thread may call any method.
class Fleet final : public NodePost, public Gauges {
public:
    /// Answers, by host.
    using Answers = std::map<std::size_t, Value>;

    /// `contacts` go with the plan's hosts.
    Fleet(const Plan& plan, const Keys& keys, std::vector<HostContact> contacts, Duration patience);

    Fleet(const Fleet&) = delete;
    Fleet& operator=(const Fleet&) = delete;
    ~Fleet() override;

    // These wait for all hosts, and throw with a line for each that refuses or does not answer.
    /// Checks their versions.
    void greet();
    /// Has each place its modules on its own cores. `plan` has the same hosts as the first.
    void place(Plan& plan);
    /// Gives each its part of a plan that has the same processes and modules as the first.
    void brief(const Plan& plan);
    /// Has them read the gauges from now on. The nodes have made them.
    void watch();
    /// Has them find the folder for runs, which is `output` unless the plan says otherwise. Returns the highest number
    /// that a run has had in any.
    std::uint64_t check_output(const std::filesystem::path& output);

    /// The hosts' logs go into this run's folder too.
    void open_run(const RunInfo& run);
    /// Has the hosts list their files once more. Adds to `failures` those that neither answer nor are known to be lost.
    void close_run(std::vector<std::string>& failures);
    /// The run's files on all hosts, as they were last listed.
    [[nodiscard]] Value files() const;

    /// Waits up to `timeout`. A host that is lost, or does not answer, has an "error" for an answer, as has a refusal.
    Answers ask(const Answers& requests, Duration timeout);
    /// Throws, with the nearest name, if there is none such.
    [[nodiscard]] std::size_t index_of(const std::string& host) const;
    [[nodiscard]] const std::string& address_of(std::size_t host) const { return hosts_.at(host).contact.address; }
    /// `why` follows "was lost, as".
    void lose(std::size_t host, const std::string& why);
    /// Tells all to leave, and waits for those that are not lost.
    void dismiss();

    /// For an alarm. Empty while the host is there.
    [[nodiscard]] std::string absence_of(std::size_t host) const;
    /// A line for each host that is gone, or has said that it is going.
    [[nodiscard]] std::vector<std::string> losses() const;
    /// As the status and the report have them.
    [[nodiscard]] Value describe_hosts() const;

    void send(std::size_t node, Value body) override;
    std::optional<Letter> receive(Duration timeout) override;
    [[nodiscard]] bool is_alive(std::size_t node, int pid) const override;
    bool kill(std::size_t node, int pid) override;
    [[nodiscard]] std::string loss_of_host(std::size_t node) const override;

    [[nodiscard]] Phase phase(std::size_t module) const override;
    [[nodiscard]] bool has_run(std::size_t module) const override;
    [[nodiscard]] ModuleSnapshot snapshot(std::size_t module) const override;
    [[nodiscard]] RingLevels levels(std::size_t module) const override;
    /// Waits a moment for the hosts that are there. Of the others it has what they last showed.
    [[nodiscard]] Value plots() override;

private:
    struct Host {
        HostEntry entry;
        HostContact contact;
        HostShare share;

        // Under `mutex_`:
        std::string hostname;
        std::string output;
        Duration clock_offset{};
        Duration quiet_for{};
        std::string leaving;  ///< Why it is going, or gone. Else empty.
        bool is_lost = false;
        Value files = Value::list();
        Value plots = Value::object();
    };

    struct Seat {
        std::size_t host = 0;
        std::size_t number = 0;  ///< Among the nodes of its host.
    };

    /// The same request to all, or one made for each. Throws unless all carry it out.
    Answers require_of_all(const std::function<Value(std::size_t host)>& request);
    [[nodiscard]] std::string subject(std::size_t host) const;
    void hang_up();
    /// These need `mutex_`.
    [[nodiscard]] std::string loss_of(std::size_t host) const;
    void give_up(std::size_t host, const std::string& why);

    // On the switchboard's thread:
    void hear(std::size_t host, std::uint16_t tag, std::string_view bytes);
    void hear_news(std::size_t index, Value news);
    void copy_log(std::size_t host, std::string_view piece);
    void note_quiet(std::size_t host, Duration quiet, bool was_heard);

    Duration patience_;
    std::vector<Host> hosts_;
    std::vector<Seat> seats_;
    std::vector<std::string> module_names_;
    std::map<std::string, std::size_t, std::less<>> host_of_module_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<ModuleReading> readings_;
    std::vector<int> living_pids_;  ///< Of each node, or 0.
    std::deque<Letter> letters_;
    std::uint64_t last_request_ = 0;
    std::map<std::uint64_t, Answers> answers_;  ///< To the requests that somebody waits for.
    std::uint64_t run_number_ = 0;
    std::filesystem::path run_folder_;
    bool needs_last_plots_ = false;

    std::unique_ptr<Switchboard> switchboard_;  ///< Null once the hosts are dismissed.
};

}  // namespace daqling
