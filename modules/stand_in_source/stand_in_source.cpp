#include "modules/stand_in_base/stand_in.hpp"

namespace daqling {
namespace {

class StandInSource : public StandIn {
public:
    using StandIn::StandIn;

    static constexpr bool has_inputs = false;

    static void describe(Description<Settings>& module) {
        module.summary("Holds the place of a source to come: gives nothing, and makes the run lossy.");
        declare(module);
    }

    Progress step(Context& context) override {
        promise_nothing(context);
        return context.stopping() ? Progress::done() : Progress::idle();
    }
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::StandInSource, "stand_in_source")
