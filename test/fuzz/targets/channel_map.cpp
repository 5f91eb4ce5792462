// A channel map.

#include "modules/tpg/channel_map.hpp"

#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds channel_maps() {
    return {"0\t1\tAPA\t1\t0\t0\t0\t0\t0\t1\t1\t0\t0\n1\t1\tAPA\t2\t1\t0\t0\t2\t0\t1\t1\t0\t255\n",
            "# A map\r\noffline,crate,name\r\n\r\n\"7.0\",1023,\"A, B\",16,3,0,0,1,0,1,1,0,6.4e1,,\r\n",
            "\xEF\xBB\xBF 5  2 APA 1 0 0 0 0 0 1 1 0 3 # one\r6;2;APA;1;0;0;0;0;0;1;1;0;4"};
}

void read_channel_map(Tape tape) {
    const ChannelMap map{put("map.txt", tape.take())};
    const auto channels = [&](const wib::Layout& layout) {
        std::multiset<std::uint32_t> all;
        for (const auto source : map.sources(layout)) {
            for (const auto& wire : map.wires_of(source, layout)) {
                if (wire) {
                    require(wire->plane < plane_count && !all.contains(wire->offline));
                    all.insert(wire->offline);
                }
            }
        }
        return all;
    };
    require(!channels(wib::wib2).empty() && channels(wib::wib2) == channels(wib::wibeth));
}

const Target channel_map_target{"channel_map", channel_maps, read_channel_map};

}  // namespace
}  // namespace daqling::fuzz
