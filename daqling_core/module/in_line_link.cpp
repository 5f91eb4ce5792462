#include "daqling_core/module/in_line_link.hpp"

#include "daqling_core/module/packet_processor.hpp"

namespace daqling {

void InLineLink::process(std::size_t worker, std::span<const Packet> packets) noexcept {
    Worker& own = workers_[worker];
    const std::scoped_lock lock{own.mutex};
    if (own.module != nullptr) {
        own.module->take_in_line(worker, packets);
    }
}

void InLineLink::attach(PacketProcessor* module) {
    if (module != nullptr) {
        module->link_ = this;
    }
    for (auto& worker : workers_) {
        const std::scoped_lock lock{worker.mutex};
        worker.module = module;
    }
    is_congested_ = false;
}

}  // namespace daqling
