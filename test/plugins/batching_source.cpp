#include "daqling_core/module/module.hpp"

namespace daqling {
namespace {

/// Takes a reading 10,000 times a second, but hands them over only by the hundred, as a board with a buffer does.
class BatchingSource : public Source {
public:
    struct Settings {
        SourceId source = 0;
    };

    static void describe(Description<Settings>& module) { module.setting("source", &Settings::source, "Its id."); }

    static void plan(const Settings& settings, Planner& planner) {
        planner.set_output({.groups = {{PacketFormat{}, {settings.source}}}, .max_payload = sizeof(std::uint64_t)});
    }

    BatchingSource(const Settings& settings, Context& context)
        : context_{context}, source_{settings.source}, account_{context.add_source(source_)} {}

    Progress generate(Output& output) override {
        account_.received.set(static_cast<std::uint64_t>(to_seconds(context_.elapsed()) * 1e4) + 1);
        hand_over(account_.received.value() / 100 * 100, output);
        return Progress::idle(std::chrono::milliseconds{1});
    }

    void finish(Output& output) override { hand_over(account_.received.value(), output); }

private:
    void hand_over(std::uint64_t end, Output& output) {
        for (; next_ < end; ++next_) {
            output.write({.source = source_, .sequence = next_, .timestamp = next_}, bytes_of(next_));
        }
    }

    Context& context_;
    SourceId source_;
    SourceCounters account_;
    std::uint64_t next_ = 0;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::BatchingSource, "batching_source")
