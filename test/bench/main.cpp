// daq-bench: the measurements behind `daq bench`, which calls it. It prints a line of JSON for each result.

#include <cstdio>
#include <span>

#include "test/bench/contest.hpp"

int main(int argc, char** argv) {
    using namespace daqling::bench;
    try {
        const std::vector<std::string> arguments{argv, argv + argc};
        if (arguments.size() != 5 || (arguments[1] != "ring" && arguments[1] != "tpg")) {
            throw daqling::Error{"use `daq bench`, or: daq-bench ring|tpg ROUNDS SECONDS TPG_PEER"};
        }
        const Options options{std::stoul(arguments[2]), std::stod(arguments[3]), arguments[4]};
        (arguments[1] == "ring" ? bench_ring : bench_tpg)(options);
        return 0;
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "daq-bench: %s\n", error.what());
        return 1;
    }
}
