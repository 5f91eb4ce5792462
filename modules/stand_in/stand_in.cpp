#include "modules/stand_in_base/stand_in.hpp"

#include <algorithm>

namespace daqling {
namespace {

class ReadingStandIn : public StandIn {
public:
    using StandIn::StandIn;

    static void describe(Description<Settings>& module) {
        module.summary("Holds the place of a module to come: discards its inputs, and makes the run lossy.");
        module.accepts({Content::fragments, Content::hits, Content::decisions, Content::answers, Content::events,
                        Content::histograms});
        declare(module);
    }

    Progress step(Context& context) override {
        promise_nothing(context);
        for (auto& input : context.inputs()) {
            while (const Record* record = input.peek()) {
                input.pop(*record);
            }
        }
        return std::ranges::all_of(context.inputs(), &Input::ended) ? Progress::done() : Progress::idle();
    }
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::ReadingStandIn, "stand_in")
