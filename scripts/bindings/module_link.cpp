#include "scripts/bindings/module_link.hpp"

#include "daqling_core/config/json.hpp"

namespace daqling {
namespace {

std::span<const double> numbers_in(const BufferOf& buffer) {
    return {reinterpret_cast<const double*>(buffer.bytes().data()), buffer.bytes().size() / sizeof(double)};
}

}  // namespace

Context& ModuleLink::context() const {
    if (context_ == nullptr) {
        throw Error{"this belongs to a run that is over"};
    }
    if (thread_ != std::this_thread::get_id()) {
        throw Error{"only the module's own thread may use its context and output. Pass the data there through a queue"};
    }
    return *context_;
}

FragmentSource& ModuleLink::source() const {
    (void)context();
    if (source_ == nullptr) {
        throw Error{"this module is no source"};
    }
    return *source_;
}

void ModuleLink::throw_if_interrupted() const {
    if (interruption_) {
        std::rethrow_exception(interruption_);
    }
}

template <typename Call>
void ModuleLink::without_gil(Call call) {
    (void)context();
    try {
        throw_if_interrupted();
        const GilReleased release;
        call();
    } catch (const std::exception&) {
        throw;
    } catch (...) {
        interruption_ = std::current_exception();
        PyErr_SetNone(PyExc_SystemExit);
        throw nb::python_error{};
    }
}

std::string ModuleLink::describe() const {
    Context& own = context();
    Value inputs = Value::object();
    for (const auto& input : own.inputs()) {
        inputs.add(input.name(), input.stream().write());
    }
    return Value::object(
               {{"name", own.name()},
                {"run", own.run().number},
                {"folder", own.run().folder.string()},
                {"replica", own.replica().index},
                {"replicas", own.replica().count},
                {"restarts", own.restarts()},
                {"clock_hz", (source_ != nullptr ? own.output().stream() : own.inputs().front().stream()).clock_hz},
                {"inputs", std::move(inputs)}})
        .dump();
}

void ModuleLink::write_record(const Header& header, std::span<const std::byte> payload) const {
    Output& output = context_->output();
    const Stream& stream = output.stream();
    const auto group = std::ranges::find_if(stream.groups, [&](const SourceGroup& each) {
        return std::ranges::binary_search(each.sources, header.source);
    });
    const Kind kind = stream.content == Content::hits        ? Kind::hits
                      : stream.content == Content::decisions ? Kind::decision
                                                             : Kind::fragment;
    if (header.kind != kind) {
        throw Error{"the output has {}, and this record is of another kind", name_of(stream.content)};
    }
    if (kind == Kind::fragment && group == stream.groups.end() && !stream.learns_sources) {
        throw Error{"source {} is not among those of the inputs", header.source};
    }
    if (kind == Kind::fragment && group != stream.groups.end() &&
        group->format.fixed_size.value_or(payload.size()) != payload.size()) {
        throw Error{"a payload has {} bytes, and its format has {}. Name another with `set_output` in `plan`",
                    payload.size(), group->format.fixed_size.value_or(0)};
    }
    if (payload.size() > stream.max_payload) {
        throw Error{"a payload has {} bytes, and the output takes {}. Allow more with `set_output` in `plan`",
                    payload.size(), stream.max_payload};
    }
    if (kind == Kind::hits && payload.size() % sizeof(Hit) != 0) {
        throw Error{"a payload has {} bytes, and a stored hit has {}", payload.size(), sizeof(Hit)};
    }
    output.write(header, payload);
}

void ModuleLink::forward(std::span<const std::byte> records, std::span<const std::byte> keep) const {
    for (const std::byte is_kept : keep) {
        if (records.size() < sizeof(Header) || records.size() < Record::at(records.data()).bytes().size()) {
            throw Error{"this is no batch of {} records", keep.size()};
        }
        const Record& record = Record::at(records.data());
        if (is_kept != std::byte{0}) {
            write_record(record, record.payload());
        }
        records = records.subspan(record.bytes().size());
    }
}

void ModuleLink::bind(nb::module_& module) {
    using Self = ModuleLink;
    using Text = const std::string&;
    nb::class_<Self>(module, "ModuleLink")
        .def("describe", &Self::describe)
        .def("elapsed", [](const Self& self) { return to_seconds(self.context().elapsed()); })
        .def_static("ticks",
                    [](Text span, double clock_hz) { return DataSpan::read(parse_json(span)).ticks(clock_hz); })
        .def("add_counter",
             [](Self& self, Text name, bool is_loss, Text meaning) {
                 self.counters_.push_back(self.context().counter(name, is_loss ? Effect::loss : Effect::none, meaning));
                 return self.counters_.size() - 1;
             })
        .def("count",
             [](Self& self, std::size_t counter, std::uint64_t amount) {
                 (void)self.context();
                 return (self.counters_.at(counter) += amount).value();
             })
        .def("add_plot",
             [](Self& self, Text name, Text x_label, Text y_label, std::size_t points, double low, double high) {
                 self.plots_.push_back(self.context().plot(name, {x_label, y_label, points, low, high}));
                 return self.plots_.size() - 1;
             })
        .def(
            "set_point",
            [](Self& self, std::size_t plot, std::size_t index, std::optional<double> x, double y) {
                (void)self.context();
                Plot& points = self.plots_.at(plot);
                if (index >= points.size()) {
                    throw Error{"the plot has {} points, and so no point {}", points.size(), index};
                }
                x ? points.set(index, *x, y) : points.set(index, y);
            },
            nb::arg("plot"), nb::arg("index"), nb::arg("x").none(), nb::arg("y"))
        .def("fill",
             [](Self& self, std::size_t plot, nb::handle values, nb::handle weights) {
                 (void)self.context();
                 const BufferOf x{values};
                 const BufferOf weight{weights};
                 for (std::size_t index = 0; index < std::min(numbers_in(x).size(), numbers_in(weight).size());
                      ++index) {
                     self.plots_.at(plot).fill(numbers_in(x)[index], numbers_in(weight)[index]);
                 }
             })
        .def("raise_alarm", [](const Self& self, Text name, Text text) { self.context().raise_alarm(name, text); })
        .def("clear_alarm", [](const Self& self, Text name) { self.context().clear_alarm(name); })
        .def("report", [](const Self& self, Text text,
                          bool is_loss) { self.context().report(is_loss ? Effect::loss : Effect::none, text); })
        .def("log",
             [](const Self& self, Text text, bool is_warning) {
                 is_warning ? self.context().log().warning("{}", text) : self.context().log().info("{}", text);
             })
        .def(
            "write_fragment",
            [](Self& self, nb::handle payload, std::optional<SourceId> source, std::optional<std::uint64_t> sequence,
               std::optional<Ticks> timestamp) {
                const BufferOf buffer{payload};
                self.without_gil([&] { self.source().write({source, sequence, timestamp}, buffer.bytes()); });
            },
            nb::arg("payload"), nb::arg("source").none(), nb::arg("sequence").none(), nb::arg("timestamp").none())
        .def("advance", [](const Self& self, Ticks time) { self.source().advance(time); })
        .def("watermark",
             [](Self& self, Ticks time) { self.without_gil([&] { self.context().output().watermark(time); }); })
        .def("write_record",
             [](Self& self, std::uint16_t kind, std::uint16_t flags, SourceId source, std::uint32_t span,
                std::uint64_t sequence, Ticks timestamp, nb::handle payload) {
                 const BufferOf buffer{payload};
                 self.without_gil([&] {
                     self.write_record({0, static_cast<Kind>(kind), flags, source, span, sequence, timestamp},
                                       buffer.bytes());
                 });
             })
        .def("forward", [](Self& self, nb::handle records, nb::handle keep) {
            const BufferOf all{records};
            const BufferOf mask{keep};
            self.without_gil([&] { self.forward(all.bytes(), mask.bytes()); });
        });
}

}  // namespace daqling
