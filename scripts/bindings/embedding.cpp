#include "daqling_core/config/json.hpp"
#include "daqling_core/embedding/system.hpp"
#include "scripts/bindings/bindings.hpp"

namespace daqling {
namespace {

/// Its threads may need the GIL to end, so it is never destroyed with that held.
struct HeldSystem {
    explicit HeldSystem(System made) : system{std::make_shared<System>(std::move(made))} {}
    HeldSystem(const HeldSystem&) = delete;
    HeldSystem& operator=(const HeldSystem&) = delete;
    ~HeldSystem() { close(); }

    void close() {
        auto former = std::exchange(system, nullptr);
        const GilReleased release;
        former.reset();
    }

    template <typename Call>
    auto use(Call call) const {
        if (!system) {
            throw Error{"the system is closed"};
        }
        auto kept = system;
        const GilReleased release;
        return call(*std::exchange(kept, nullptr));
    }

    std::shared_ptr<System> system;
};

void bind_system(nb::module_& module) {
    nb::class_<HeldSystem>(module, "System")
        .def(
            "__init__",
            [](HeldSystem* self, const std::optional<std::filesystem::path>& path, const std::string& text,
               const std::filesystem::path& output, const std::vector<std::string>& overrides, double patience) {
                SystemOptions options{output, overrides, make_registry(), from_seconds(patience)};
                const GilReleased release;
                new (self)
                    HeldSystem{path ? System{*path, std::move(options)} : System::from_text(text, std::move(options))};
            },
            nb::arg("path").none(), nb::arg("text"), nb::arg("output"), nb::arg("overrides"), nb::arg("patience"))
        .def("close", &HeldSystem::close)
        .def("start",
             [](const HeldSystem& self, const std::string& limits) {
                 self.use([&](System& system) { system.start(RunLimits::read(parse_json(limits))); });
             })
        .def("pause", [](const HeldSystem& self) { self.use(std::mem_fn(&System::pause)); })
        .def("resume", [](const HeldSystem& self) { self.use(std::mem_fn(&System::resume)); })
        .def("stop", [](const HeldSystem& self) { self.use(std::mem_fn(&System::stop)); })
        .def("wait_for",
             [](const HeldSystem& self, double seconds) {
                 return self.use([&](System& system) { return system.wait_for(from_seconds(seconds)); });
             })
        .def("configure",
             [](const HeldSystem& self, const std::vector<std::string>& overrides) {
                 self.use([&](System& system) { system.configure(overrides); });
             })
        .def("send",
             [](const HeldSystem& self, const std::string& name, const std::string& command,
                const std::string& arguments) {
                 return self.use([&](System& system) { return system.send(name, command, parse_json(arguments)); });
             })
        .def("inlet",
             [](const HeldSystem& self, const std::string& name) {
                 return self.use([&](System& system) { return system.inlet(name); });
             })
        .def("outlet",
             [](const HeldSystem& self, const std::string& name) {
                 return self.use([&](System& system) { return system.outlet(name); });
             })
        .def("status", [](const HeldSystem& self) { return self.use(std::mem_fn(&System::status)).dump(); })
        .def("plots", [](const HeldSystem& self) { return self.use(std::mem_fn(&System::plots)).dump(); })
        .def("report", [](const HeldSystem& self) { return self.use(std::mem_fn(&System::report)).dump(); })
        .def("run_folder", [](const HeldSystem& self) { return self.use(std::mem_fn(&System::run_folder)); });
}

}  // namespace

void bind_embedding(nb::module_& module) {
    bind_system(module);
    nb::class_<Inlet>(module, "Inlet")
        .def(
            "push_for",
            [](const Inlet& self, nb::handle payload, std::optional<SourceId> source,
               std::optional<std::uint64_t> sequence, std::optional<Ticks> timestamp, double seconds) {
                const BufferOf buffer{payload};
                const GilReleased release;
                return self.push_for({source, sequence, timestamp}, buffer.bytes(), from_seconds(seconds));
            },
            nb::arg("payload"), nb::arg("source").none(), nb::arg("sequence").none(), nb::arg("timestamp").none(),
            nb::arg("seconds"))
        .def(
            "advance_for",
            [](const Inlet& self, Ticks time, double seconds) { return self.advance_for(time, from_seconds(seconds)); },
            WithoutGil{})
        .def("close", &Inlet::close, WithoutGil{});
    nb::class_<Outlet>(module, "Outlet")
        .def_prop_ro("ended", &Outlet::ended)
        .def("require_events", &Outlet::require_events)
        .def("shares_with", &Outlet::shares_with)
        .def("next_batch", [](Outlet& self, double seconds) {
            const auto batch = [&] {
                const GilReleased release;
                return self.next_batch(from_seconds(seconds));
            }();
            return nb::bytes{batch.data(), batch.size()};
        });
}

}  // namespace daqling
