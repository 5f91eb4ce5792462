// daqling._core: the rules that exist once, in C++. Structured values cross as JSON text. _core.pyi has the types.

#include <ranges>

#include "daqling_core/config/document.hpp"
#include "daqling_core/config/json.hpp"
#include "daqling_core/control/abandoned_run.hpp"
#include "daqling_core/control/controller.hpp"
#include "daqling_core/node/program.hpp"
#include "daqling_core/platform/card.hpp"
#include "daqling_core/platform/installation.hpp"
#include "daqling_core/readback/catalog.hpp"
#include "daqling_core/readback/recover.hpp"
#include "daqling_core/readback/verify.hpp"
#include "daqling_core/ring/ring_tap.hpp"
#include "scripts/bindings/bindings.hpp"
#include "scripts/bindings/module_link.hpp"

namespace daqling {

Registry make_registry(const Folders& folders) {
    Registry registry;
    registry.add_loader(".py", load_python_type);
    for (const auto& folder : folders | std::views::reverse) {
        registry.add_folder(folder);
    }
    return registry;
}

namespace {

using namespace nb::literals;

/// As `nb::exception`, but the message may hold a path that is not UTF-8.
template <typename Exception>
nb::handle bind_exception(nb::module_& module, const char* name, nb::handle base) {
    PyObject* type = PyErr_NewException(fmt::format("daqling.{}", name).c_str(), base.ptr(), nullptr);
    module.attr(name) = nb::handle{type};
    nb::register_exception_translator(
        [](const std::exception_ptr& thrown, void* python_type) {
            try {
                std::rethrow_exception(thrown);
            } catch (const Exception& error) {
                PyErr_Format(static_cast<PyObject*>(python_type), "%s", error.what());
            }
        },
        type);
    return type;
}

void bind_topology(nb::module_& module) {
    module.def(
        "module_types", [](const Folders& folders) { return make_registry(folders).names(); }, "folders"_a = Folders{});
    module.def(
        "describe_module_type",
        [](const std::string& name, const Folders& folders) {
            return make_registry(folders).at(name).describe().dump();
        },
        "name"_a, "folders"_a = Folders{});
    module.def("plugin_folders_of", plugin_folders_of);
    module.def("parse_duration", [](const std::string& text) { return to_seconds(read_duration(text)); });
    module.def("format_size", [](std::uint64_t bytes) { return Size{bytes}.text(); });

    nb::class_<Plan>(module, "Plan")
        .def(nb::new_([](const std::filesystem::path& path, const std::vector<std::string>& overrides,
                         const std::vector<std::filesystem::path>& folders) {
                 const GilReleased release;
                 return plan_file(path, make_registry(), overrides, folders);
             }),
             "path"_a, "overrides"_a, "folders"_a = std::vector<std::filesystem::path>{})
        .def_prop_rw(
            "name", [](const Plan& plan) { return plan.name; },
            [](Plan& plan, const std::string& name) {
                plan.name = name;
                plan.topology.set("name", name);
            })
        .def_ro("processes", &Plan::processes)
        .def_prop_ro("has_hosts", [](const Plan& plan) { return !plan.hosts.empty(); })
        .def_prop_ro("restartable_processes",
                     [](const Plan& plan) {
                         std::set<std::string> names;
                         for (const auto& each : plan.modules) {
                             if (each.on_failure == OnFailure::restart) {
                                 names.insert(plan.processes[each.process]);
                             }
                         }
                         return names;
                     })
        .def("describe", [](const Plan& plan) {
            Value description = plan.describe();
            description.set("topology", plan.topology);
            return description.dump();
        });
}

/// A user's JSON file, with every `$ref` filled in.
struct Document {
    explicit Document(const std::filesystem::path& path) {
        Diagnostics diagnostics;
        try {
            root = load_document(path, diagnostics);
        } catch (const Invalid& invalid) {
            diagnostics.add(invalid.place(), "{}", invalid.what());
        }
        diagnostics.throw_if_any();
    }

    /// "lab.json:14: " for the value that these keys and indices lead to.
    [[nodiscard]] std::string locate(const std::vector<std::string>& steps) const {
        const Value* value = &root;
        for (const auto& step : steps) {
            value = value->is_list() ? &value->as_list().at(std::stoul(step)) : &value->at(step);
        }
        return value->place.locate("");
    }

    Value root;
};

void bind_document(nb::module_& module) {
    nb::class_<Document>(module, "Document")
        .def(nb::init<const std::filesystem::path&>(), WithoutGil{})
        .def("dump", [](const Document& self) { return self.root.dump(); })
        .def("locate", [](const Document& self, const std::vector<std::string>& steps) {
            return nb::steal(PyUnicode_DecodeFSDefault(self.locate(steps).c_str()));
        });
}

void bind_control(nb::module_& module) {
    module.def("read_limits", [](const std::string& text) { return RunLimits::read(parse_json(text)).write().dump(); });
    module.def("clear_up_workspace", clear_up_workspace);
    nb::class_<Controller>(module, "Controller")
        .def(
            "__init__",
            [](Controller* self, const Plan& plan, const std::filesystem::path& output, double patience) {
                new (self) Controller{
                    plan, {.output = output, .launch = Launch::external, .patience = from_seconds(patience)}};
            },
            "plan"_a, "output"_a, "patience"_a)
        .def_prop_ro("workspace", &Controller::workspace)
        .def_prop_ro("run_folder", &Controller::run_folder, WithoutGil{})
        .def("plan", &Controller::plan, WithoutGil{})
        .def("node_command", &Controller::node_command, WithoutGil{})
        .def_prop_ro("keys", [](const Controller& self) { return self.keys().text(); })
        .def(
            "attach_hosts",
            [](Controller& self, const std::string& text) {
                std::map<std::string, HostContact> contacts;
                const Value given = parse_json(text);
                for (const auto& [name, host] : given.as_object()) {
                    const Value& keys = host.at("keys");
                    contacts[name] = {host.at("endpoint").as_text(), host.at("address").as_text(),
                                      keys.is_null() ? std::nullopt : std::optional{Keys::read(keys.as_text())},
                                      host.at("details")};
                }
                self.attach_hosts(contacts);
            },
            WithoutGil{})
        .def("fleet", &Controller::fleet, WithoutGil{})
        .def(
            "use_launcher",
            [](Controller& self, const std::function<void()>& start, const std::function<void()>& stop) {
                self.use_launcher({[start] { call_python(start); }, [stop] { call_python(stop); }});
            },
            WithoutGil{})
        .def(
            "serve_clients",
            [](Controller& self, const std::function<std::optional<std::string>(std::string)>& handler) {
                self.serve_clients([handler](const Value& request) {
                    const auto answer = call_python([&] { return handler(request.dump()); });
                    return answer ? std::optional{parse_json(*answer)} : std::nullopt;
                });
            },
            WithoutGil{})
        .def(
            "serve",
            [](Controller& self, const std::string& request) { return self.serve(parse_json(request)).dump(); },
            WithoutGil{})
        .def(
            "await_processes",
            [](Controller& self, double seconds) { return self.await_processes(from_seconds(seconds)); }, WithoutGil{})
        .def("configure", &Controller::configure, WithoutGil{})
        .def("reconfigure", &Controller::reconfigure, WithoutGil{})
        .def(
            "start",
            [](Controller& self, const std::string& limits) { self.start(RunLimits::read(parse_json(limits))); },
            "limits"_a = "{}", WithoutGil{})
        .def("start_next", &Controller::start_next, WithoutGil{})
        .def("pause", &Controller::pause, WithoutGil{})
        .def("resume", &Controller::resume, WithoutGil{})
        .def(
            "send",
            [](Controller& self, const std::string& name, const std::string& command, const std::string& arguments) {
                return self.send(name, command, parse_json(arguments));
            },
            WithoutGil{})
        .def("request_stop", &Controller::request_stop, WithoutGil{})
        .def(
            "wait", [](Controller& self, double seconds) { return self.wait(from_seconds(seconds)); }, WithoutGil{})
        .def("stop", &Controller::stop, WithoutGil{})
        .def("shutdown", &Controller::shutdown, WithoutGil{})
        .def("release", &Controller::release, WithoutGil{})
        .def(
            "status", [](const Controller& self) { return self.status().dump(); }, WithoutGil{})
        .def("report", [](const Controller& self) { return self.report().dump(); }, WithoutGil{});
}

void bind_client(nb::module_& module) {
    nb::class_<SystemAddress>(module, "SystemAddress")
        .def_ro("name", &SystemAddress::name)
        .def_ro("pid", &SystemAddress::pid)
        .def_ro("workspace", &SystemAddress::workspace);
    module.def("find_systems", [] { return find_systems(); });
    module.def(
        "ask_system",
        [](const SystemAddress& system, const std::string& request, double seconds) {
            const auto hear_signals = [] {
                const GilHeld acquire;
                if (PyErr_CheckSignals() != 0) {
                    throw nb::python_error{};
                }
            };
            return ask_system(system, parse_json(request), from_seconds(seconds), hear_signals).dump();
        },
        WithoutGil{});
}

void bind_tap(nb::module_& module) {
    nb::class_<RingTap>(module, "RingTap")
        .def(nb::init<std::filesystem::path>())
        .def_prop_ro("skipped", &RingTap::skipped)
        .def("read", [](RingTap& tap, bool whole_events) -> nb::object {
            const auto records = [&] {
                const GilReleased release;
                return tap.read(whole_events);
            }();
            return records ? nb::object{nb::bytes{records->data(), records->size()}} : nb::none();
        });
}

void bind_storage(nb::module_& module) {
    nb::class_<ChunkHeader>(module, "Chunk")
        .def_ro("stream", &ChunkHeader::stream)
        .def_ro("offset", &ChunkHeader::offset)
        .def_prop_ro("earliest", [](const ChunkHeader& chunk) { return chunk.contents.earliest; })
        .def_prop_ro("latest", [](const ChunkHeader& chunk) { return chunk.contents.latest; })
        .def_prop_ro("records", [](const ChunkHeader& chunk) { return chunk.contents.records; })
        .def_prop_ro("payload_bytes", [](const ChunkHeader& chunk) { return chunk.contents.payload_bytes; })
        .def_prop_ro("first_event", [](const ChunkHeader& chunk) { return chunk.contents.first_event; })
        .def_prop_ro("events", [](const ChunkHeader& chunk) { return chunk.contents.events; });

    nb::class_<Damage>(module, "Damage")
        .def_prop_ro("text",
                     [](const Damage& damage) { return nb::steal(PyUnicode_DecodeFSDefault(damage.text.c_str())); })
        .def_ro("harmless", &Damage::harmless);

    nb::class_<ChunkReader>(module, "ChunkReader")
        .def(nb::init<const std::filesystem::path&>())
        .def("recall", &ChunkReader::recall)
        .def("take_damage", &ChunkReader::take_damage)
        .def("read", [](ChunkReader& reader, const ChunkHeader& chunk) -> nb::object {
            const nb::bytes data{static_cast<const void*>(nullptr), chunk.data_bytes};
            const std::span into{static_cast<std::byte*>(const_cast<void*>(data.data())), data.size()};
            bool sound = false;
            {
                const GilReleased release;
                sound = reader.read(chunk, into);
            }
            return sound ? nb::object{data} : nb::none();
        });
    nb::class_<ChunkCursor, ChunkReader>(module, "ChunkCursor")
        .def(nb::init<const std::filesystem::path&>())
        .def("next", &ChunkCursor::next)
        .def_prop_ro("place", &ChunkCursor::place);
}

void bind_readback(nb::module_& module) {
    nb::class_<Part>(module, "Part")
        .def_ro("path", &Part::path)
        .def_ro("recorder", &Part::recorder)
        .def_ro("number", &Part::number)
        .def_ro("missing_before", &Part::missing_before)
        .def_ro("recovered", &Part::recovered);

    nb::class_<Track>(module, "Track")
        .def_ro("stream", &Track::stream)
        .def_ro("parts", &Track::parts, nb::rv_policy::copy)
        .def_ro("left_out", &Track::left_out);

    nb::class_<Catalog>(module, "Catalog")
        .def(nb::init<const std::filesystem::path&>())
        .def("parts", &Catalog::parts, nb::rv_policy::copy)
        .def("damage", &Catalog::damage, nb::rv_policy::copy)
        .def("description", [](const Catalog& self, const std::string& name) { return self.description(name).dump(); })
        .def("description_of", [](const Catalog& self, const Part& part) { return self.description_of(part).dump(); })
        .def("tracks", &Catalog::tracks);

    nb::class_<Verdict::Totals>(module, "Totals")
        .def_ro("records", &Verdict::Totals::records)
        .def_ro("bytes", &Verdict::Totals::bytes)
        .def_ro("events", &Verdict::Totals::events);
    nb::class_<Verdict>(module, "Verdict").def_ro("streams", &Verdict::streams).def_ro("damage", &Verdict::damage);
    module.def("verify_files", verify_files, WithoutGil{});
    module.def("recover_files", recover_files, WithoutGil{});
}

}  // namespace
}  // namespace daqling

NB_MODULE(_core, module) {
    using namespace daqling;
    nb::set_leak_warnings(false);  // A daemon thread may hold objects to the end.
    const auto error = bind_exception<std::runtime_error>(module, "Error", PyExc_Exception);
    bind_exception<ConfigError>(module, "TopologyError", error);
    bind_exception<DamagedFile>(module, "DamagedFileError", error);
    module.attr("version") = std::string{version()};
    module.def("installation_prefix", installation_prefix);
    module.def("interface_with_address", interface_with_address);
    module.def("numa_node_of_card", numa_node_of_card);
    bind_topology(module);
    bind_document(module);
    bind_hosts(module);
    bind_control(module);
    bind_embedding(module);
    ModuleLink::bind(module);
    module.def("run_node", [](const std::vector<nb::bytes>& arguments) {
        std::vector<std::string> words;
        std::ranges::transform(arguments, std::back_inserter(words),
                               [](const nb::bytes& word) { return word.c_str(); });
        const GilReleased release;
        return run_node_program(std::move(words), make_registry());
    });
    bind_client(module);
    bind_tap(module);
    bind_storage(module);
    bind_readback(module);
}
