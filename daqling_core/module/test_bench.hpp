#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "daqling_core/module/module.hpp"
#include "daqling_core/record/stored_record.hpp"

namespace daqling {

/// Runs one module on given records, in the caller's thread and through real rings. The module's clock stands still
/// unless the test moves it. Faults in the settings, and the module's own exceptions, reach the caller.
///
///     TestBench bench{make_module_type<Prescaler>("prescaler"), R"({"factor": 2})", {Stream{}}};
///     bench.input().write({.sequence = 4}, payload);
///     bench.finish();
///     bench.records(Kind::fragment);
class TestBench {
public:
    /// `folder` stands for the run's folder.
    TestBench(ModuleType type, const std::string& settings, const std::vector<Stream>& inputs = {},
              const std::filesystem::path& folder = ".");
    TestBench(const TestBench&) = delete;
    TestBench& operator=(const TestBench&) = delete;
    ~TestBench();

    /// Writes to one of the module's inputs. When its ring is full, the module runs.
    [[nodiscard]] Output& input(std::size_t index = 0);
    void end_input(std::size_t index = 0);

    /// Steps the module until it is idle or done. Returns whether it is done.
    bool run();
    /// Ends all inputs, and runs the module until it is done. A source must end by itself.
    void finish();
    /// Tells the module that the run stops, then finishes.
    void stop();
    /// Has the module carry out a command, whose arguments are a JSON object, and then runs it. Returns its answer.
    std::string send(const std::string& command, const std::string& arguments = "{}");
    void advance_clock(Duration duration) { now_ += duration; }
    /// Runs the module, and then pauses or resumes the run.
    void set_paused(bool paused);
    /// While held, what the module writes is released only when it waits for that.
    void hold_output(bool held);
    /// How often the module has had to wait for its output's reader.
    [[nodiscard]] std::uint64_t waits() const { return waits_; }

    /// All that the module has written, markers included.
    [[nodiscard]] const std::vector<StoredRecord>& records() const { return written_; }
    [[nodiscard]] std::vector<StoredRecord> records(Kind kind) const;
    [[nodiscard]] ModuleSnapshot status() const { return status_->snapshot(); }
    [[nodiscard]] std::vector<PlotSnapshot> plots() const { return status_->plots(); }
    [[nodiscard]] const ModuleSpec& spec() const { return spec_; }
    /// The bytes of an input that the module has not released.
    [[nodiscard]] std::uint64_t held_bytes(std::size_t index = 0) const;

private:
    struct Feed;

    void collect();

    ModuleType type_;
    ModuleSpec spec_;
    RunInfo run_;
    Clock::time_point now_;
    Log log_;
    std::shared_ptr<Status> status_;
    std::vector<std::unique_ptr<Feed>> feeds_;
    std::unique_ptr<RingWriter> writer_;
    std::unique_ptr<RingReader> collector_;
    std::unique_ptr<Context::Driver> driver_;
    std::unique_ptr<Module> module_;
    std::vector<StoredRecord> written_;
    bool holds_output_ = false;
    std::uint64_t waits_ = 0;
};

}  // namespace daqling
