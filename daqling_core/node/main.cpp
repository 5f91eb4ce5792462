// daq-node: one process of a system. A launcher starts it, and a controller tells it what to do.

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <zmq.hpp>

#include "daqling_core/node/node.hpp"
#include "daqling_core/platform/installation.hpp"

namespace {

std::atomic<bool> told_to_quit = false;

extern "C" void on_signal(int /*signal*/) { told_to_quit = true; }

int run(int argc, char** argv) {
    std::string name;
    std::uint32_t number = 0;
    std::string workspace;
    std::string endpoint;
    std::vector<std::string> plugin_folders;

    CLI::App app{"Hosts the modules of one process. `daq` starts it; there is no need to do that by hand."};
    app.set_version_flag("--version", std::string{daqling::version()});
    app.add_option("name", name, "The process's name in the topology, for those who read `ps`")->required();
    app.add_option("--number", number, "The process's number in the plan")->required();
    app.add_option("--workspace", workspace, "The system's folder in shared memory")->required();
    app.add_option("--controller", endpoint, "The controller's ZeroMQ endpoint")->required();
    app.add_option("--plugins", plugin_folders, "A folder of plug-ins. The last one is searched first");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }

    (void)std::signal(SIGTERM, on_signal);
    (void)std::signal(SIGINT, on_signal);
    // A file that reaches the user's size limit is then an error with a message, as a full disk is.
    (void)std::signal(SIGXFSZ, SIG_IGN);

    daqling::Registry registry;
    for (const auto& folder : plugin_folders) {
        registry.add_folder(folder);
    }
    zmq::context_t context;
    daqling::Node node{workspace, number, registry};
    if (!node.serve(context, endpoint, [] { return told_to_quit.load(); })) {
        (void)std::fputs("daq-node: a module does not end, so the process leaves without it\n", stderr);
        std::_Exit(1);
    }
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        return run(argc, argv);
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "daq-node: %s\n", error.what());
        return 1;
    }
}
