#include "daqling_core/module/output.hpp"

namespace daqling {

void Output::commit_in_line(const Header& header) {
    const Packet packet{header, reserve(header.size)};
    for (InLineLink* link : in_line_) {
        if (link->is_congested()) {
            writer_.publish();  // Whoever holds that module up may be waiting for this.
        }
        if (header.kind != Kind::watermark) {
            link->process(0, {&packet, 1});
        }
    }
    if (header.is_data()) {
        commit_aside(header);
    } else {
        writer_.commit(header);
    }
}

}  // namespace daqling
