// What a system on several hosts adds to daqling._core.

#include "daqling_core/config/json.hpp"
#include "daqling_core/control/agent.hpp"
#include "daqling_core/control/fleet.hpp"
#include "daqling_core/interface.hpp"
#include "scripts/bindings/bindings.hpp"

namespace daqling {
namespace {

void bind_fleet(nb::module_& module) {
    nb::class_<Fleet>(module, "Fleet")
        .def(
            "ask",
            [](Fleet& self, const std::map<std::string, std::string>& requests, double seconds) {
                Fleet::Answers asked;
                for (const auto& [host, request] : requests) {
                    asked.emplace(self.index_of(host), parse_json(request));
                }
                const Fleet::Answers answers = self.ask(asked, from_seconds(seconds));
                std::map<std::string, std::string> texts;
                for (const auto& [host, request] : requests) {
                    texts.emplace(host, answers.at(self.index_of(host)).dump());
                }
                return texts;
            },
            WithoutGil{})
        .def(
            "lose",
            [](Fleet& self, const std::string& host, const std::string& why) { self.lose(self.index_of(host), why); },
            WithoutGil{})
        .def("dismiss", &Fleet::dismiss, WithoutGil{});
}

void bind_agent(nb::module_& module) {
    nb::class_<Agent::Process>(module, "AgentProcess")
        .def_ro("name", &Agent::Process::name)
        .def_ro("command", &Agent::Process::command)
        .def_ro("is_restartable", &Agent::Process::is_restartable);

    nb::class_<Agent>(module, "Agent")
        .def("__init__",
             [](Agent* self, const std::string& keys, const std::string& address, std::uint16_t first_port,
                std::uint16_t last_port) {
                 new (self) Agent{Keys::read(keys), address, {first_port, last_port}, make_registry()};
             })
        .def_prop_ro("endpoint", &Agent::endpoint)
        .def_prop_ro("workspace", &Agent::workspace)
        .def_prop_ro("is_dismissed", &Agent::is_dismissed)
        .def_prop_ro("patience",
                     [](const Agent& self) {
                         const auto patience = self.patience();
                         return patience ? std::optional{to_seconds(*patience)} : std::nullopt;
                     })
        .def_prop_ro("quiet_for", [](const Agent& self) { return to_seconds(self.quiet_for()); })
        .def("processes", &Agent::processes, WithoutGil{})
        .def(
            "next_request",
            [](Agent& self, double seconds) {
                const auto request = self.next_request(from_seconds(seconds));
                return request ? std::optional{std::tuple{request->id, request->body.dump()}} : std::nullopt;
            },
            WithoutGil{})
        .def(
            "answer", [](Agent& self, std::uint64_t id, const std::string& body) { self.answer(id, parse_json(body)); },
            WithoutGil{})
        .def("announce_leaving", &Agent::announce_leaving, WithoutGil{})
        .def("release", &Agent::release, WithoutGil{});
}

}  // namespace

void bind_hosts(nb::module_& module) {
    module.attr("interface") = DAQLING_INTERFACE;
    module.def("make_keys", [] { return Keys::make().text(); });
    bind_fleet(module);
    bind_agent(module);
}

}  // namespace daqling
