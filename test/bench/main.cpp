// daq-bench: the measurements behind `daq bench`, which calls it. It prints a line of JSON for each result.

#include <cstdio>
#include <map>

#include "test/bench/reception.hpp"

int main(int argc, char** argv) {
    using namespace daqling::bench;
    try {
        const std::map<std::string, void (*)(const Options&)> parts{
            {"builder", bench_builder},   {"link", bench_link},
            {"recorder", bench_recorder}, {"ring", bench_ring},
            {"tpg", bench_tpg},           {"tpg-peer", bench_tpg_peer},
            {"udp", bench_udp},           {"histogram", bench_histogram},
#ifdef HAVE_XDP
            {"xdp", bench_xdp},
#endif
#ifdef HAVE_DPDK
            {"dpdk", bench_dpdk},
#endif
        };
        const std::vector<std::string> arguments{argv, argv + argc};
        if (arguments.size() != 6 || !parts.contains(arguments[1])) {
            throw daqling::Error{"use `daq bench`, or: daq-bench PART ROUNDS SECONDS TPG_PEER DIRECTORY"};
        }
        parts.at(arguments[1])({std::stoul(arguments[2]), std::stod(arguments[3]), arguments[4], arguments[5]});
        return 0;
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "daq-bench: %s\n", error.what());
        return 1;
    }
}
