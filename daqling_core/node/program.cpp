#include "daqling_core/node/program.hpp"

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <ranges>
#include <zmq.hpp>

#include "daqling_core/node/node.hpp"
#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

std::atomic<bool> has_quit_signal = false;

extern "C" void on_quit_signal(int /*signal*/) { has_quit_signal = true; }

int run_node(std::vector<std::string> arguments, Registry registry) {
    std::string name;
    std::uint32_t number = 0;
    std::string workspace;
    std::string endpoint;
    std::vector<std::string> plugin_folders;

    CLI::App app{"Hosts the modules of one process. `daq` starts it; there is no need to do that by hand.", "daq-node"};
    app.set_version_flag("--version", std::string{version()});
    app.add_option("name", name, "The process's name in the topology, for those who read `ps`")->required();
    app.add_option("--number", number, "The process's number in the plan")->required();
    app.add_option("--workspace", workspace, "The system's folder in shared memory")->required();
    app.add_option("--controller", endpoint, "The controller's ZeroMQ endpoint")->required();
    app.add_option("--plugins", plugin_folders, "A folder of plug-ins. The last one is searched first");
    try {
        std::ranges::reverse(arguments);  // As CLI11 wants them.
        app.parse(arguments);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }

    (void)std::signal(SIGTERM, on_quit_signal);
    (void)std::signal(SIGINT, on_quit_signal);
    // A file that reaches the user's size limit is then an error with a message, as a full disk is.
    (void)std::signal(SIGXFSZ, SIG_IGN);

    for (const auto& folder : plugin_folders) {
        registry.add_folder(folder);
    }
    zmq::context_t context;
    Node node{workspace, number, registry};
    if (!node.serve(context, endpoint, [] { return has_quit_signal.load(); })) {
        (void)std::fputs("daq-node: a module does not end, so the process leaves without it\n", stderr);
        std::_Exit(1);
    }
    return 0;
}

}  // namespace

std::vector<std::string> node_command(const Plan& plan, std::size_t process, const std::filesystem::path& workspace,
                                      const std::string& endpoint) {
    std::vector<std::string> command{installation_prefix() / "bin/daq-node"};
    for (const auto& module : plan.modules) {
        if (module.process != process || module.spec.is_link_end()) {
            continue;
        }
        if (const auto& program = plan.registry->at(module.spec.type).host_program; !program.empty()) {
            command = program;
        }
    }
    command.insert(command.end(), {plan.processes.at(process), fmt::format("--number={}", process),
                                   "--workspace=" + workspace.string(), "--controller=" + endpoint});
    for (const auto& folder : plan.registry->folders() | std::views::reverse) {
        command.push_back("--plugins=" + folder.string());
    }
    return command;
}

int run_node_program(std::vector<std::string> arguments, Registry registry) {
    try {
        return run_node(std::move(arguments), std::move(registry));
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "daq-node: %s\n", error.what());
        return 1;
    }
}

}  // namespace daqling
