// daq-node: one process of a system. A launcher starts it, and a controller tells it what to do.

#include "daqling_core/node/program.hpp"

int main(int argc, char** argv) { return daqling::run_node_program({argv + 1, argv + argc}, {}); }
