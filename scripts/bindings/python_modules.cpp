// The C++ modules that stand for Python's. daqling/module/instance.py is their other half.

#include "scripts/bindings/python_modules.hpp"

#include "daqling_core/module/event_filter.hpp"
#include "scripts/bindings/lender.hpp"
#include "scripts/bindings/module_link.hpp"

namespace daqling {
namespace {

nb::object instance_code() { return nb::module_::import_("daqling.module.instance"); }

/// Makes this thread one and the same to Python, with its thread-local data, between the calls that take the GIL.
class PythonThread {
public:
    PythonThread() : before_{PyGILState_Ensure()}, state_{PyEval_SaveThread()} {}
    PythonThread(const PythonThread&) = delete;
    PythonThread& operator=(const PythonThread&) = delete;
    ~PythonThread() {
        PyEval_RestoreThread(state_);
        PyGILState_Release(before_);
    }

private:
    PyGILState_STATE before_;
    PyThreadState* state_;
};

/// The Python object of one run.
class Guest {
public:
    Guest(const PythonClass& type, const Value& settings, Context& context, FragmentSource* source = nullptr) {
        try {
            call_author([&] {
                link_ = nb::cast(ModuleLink{context, source});
                const nb::handle resource = type.has_resource ? context.resource<PythonResource>().object() : Py_None;
                instance_ = instance_code().attr("Instance")(type.key, settings.dump(), link_, resource);
            });
        } catch (...) {
            leave();
            throw;
        }
    }
    Guest(const Guest&) = delete;
    Guest& operator=(const Guest&) = delete;
    virtual ~Guest() { leave(); }

    /// `use` gets the instance, with the GIL.
    template <typename Use>
    void call(Use use) {
        try {
            call_author([&] { use(instance_); });
        } catch (const Error&) {
            link().throw_if_interrupted();
            throw;
        }
        link().throw_if_interrupted();
    }

    void call_finish() {
        call([](nb::handle instance) { instance.attr("finish")(); });
    }

private:
    [[nodiscard]] ModuleLink& link() const { return *nb::inst_ptr<ModuleLink>(link_); }

    void leave() {
        const nb::gil_scoped_acquire acquire;
        instance_.reset();
        if (link_.is_valid()) {
            link().cut();
        }
        link_.reset();
    }

    PythonThread thread_;
    nb::object link_;
    nb::object instance_;
};

/// Gathers the data records that follow each other in one input, within a step, and hands them over together.
class Batcher {
public:
    Batcher(Guest& guest, Context& context) : guest_{guest}, inputs_{context.inputs()}, lender_{context} {}

    /// Before the record is popped.
    void add(const Record& record) {
        const auto bytes = record.bytes();
        if (input_ == nullptr || input_->peek() != &record ||
            (input_->is_in_place() && bytes.data() != batch_.data() + batch_.size())) {
            flush();
            input_ = &*std::ranges::find(inputs_, &record, &Input::peek);
        }
        if (input_->is_in_place()) {
            batch_ = {batch_.empty() ? bytes.data() : batch_.data(), batch_.size() + bytes.size()};
        } else {
            copy_.insert(copy_.end(), bytes.begin(), bytes.end());
            batch_ = copy_;
        }
    }

    void flush() {
        if (input_ != nullptr) {
            guest_.call([this](nb::handle instance) {
                lender_.lend(batch_, [&](nb::handle data) { instance.attr("take")(data, input_->name()); });
            });
        }
        input_ = nullptr;
        batch_ = {};
        copy_.clear();
    }

private:
    Guest& guest_;
    std::span<Input> inputs_;
    Lender lender_;
    Input* input_ = nullptr;
    std::span<const std::byte> batch_;  ///< In the ring, or else all of `copy_`.
    std::vector<std::byte> copy_;
};

class PythonSource : public FragmentSource, public Guest {
public:
    PythonSource(const PythonClass& type, const Value& settings, Context& context)
        : FragmentSource{context}, Guest{type, settings, context, this}, own_{context} {}

    Progress generate() override {
        // A step may come sooner than was asked for, and an instrument must not be polled at each.
        if (own_.elapsed() >= due_) {
            std::optional<double> seconds;
            call([&](nb::handle instance) { seconds = nb::cast<std::optional<double>>(instance.attr("generate")()); });
            if (!seconds || *seconds <= 0) {
                return seconds ? Progress::busy() : Progress::done();
            }
            due_ = own_.elapsed() + from_seconds(*seconds);
        }
        return Progress::idle(due_ - own_.elapsed());
    }

    void finish() override { call_finish(); }

private:
    Context& own_;
    Duration due_{};
};

class PythonProcessor : public Processor, public Guest {
public:
    PythonProcessor(const PythonClass& type, const Value& settings, Context& context)
        : Guest{type, settings, context}, batcher_{*this, context} {}

    void process(const Record& record, Output& /*output*/) override { batcher_.add(record); }

    void advance(Ticks watermark, Output& /*output*/) override {
        batcher_.flush();
        call([&](nb::handle instance) { instance.attr("advance")(watermark); });
    }

    void mark(const Record& marker, Output& output) override {
        batcher_.flush();
        output.write(marker);
    }

    void finish(Output& /*output*/) override {
        batcher_.flush();
        call_finish();
    }

    Progress step(Context& context) override {
        const Progress progress = Processor::step(context);
        batcher_.flush();
        return progress;
    }

private:
    Batcher batcher_;
};

class PythonSink : public Module, public Guest {
public:
    PythonSink(const PythonClass& type, const Value& settings, Context& context)
        : Guest{type, settings, context}, batcher_{*this, context} {}

    Progress step(Context& context) override {
        for (auto& input : context.inputs()) {
            while (const Record* record = input.peek()) {
                if (record->is_data()) {
                    batcher_.add(*record);
                }
                input.pop(*record);
            }
            batcher_.flush();
        }
        if (!std::ranges::all_of(context.inputs(), &Input::ended)) {
            return Progress::idle();
        }
        call_finish();
        return Progress::done();
    }

private:
    Batcher batcher_;
};

class PythonEventFilter : public EventFilter, public Guest {
public:
    PythonEventFilter(const PythonClass& type, const Value& settings, Context& context)
        : EventFilter{context}, Guest{type, settings, context}, lender_{context} {}

    bool accept(const EventView& event) override {
        bool verdict = false;
        call([&](nb::handle instance) {
            lender_.lend(event.bytes(),
                         [&](nb::handle data) { verdict = nb::cast<bool>(instance.attr("accept")(data)); });
        });
        return verdict;
    }

    void finish() override { call_finish(); }

private:
    Lender lender_;
};

}  // namespace

PythonResource::PythonResource(const std::string& key, const Value& settings) {
    call_author([&] { object_ = instance_code().attr("make_resource")(key, settings.dump()); });
}

PythonResource::~PythonResource() {
    const nb::gil_scoped_acquire acquire;
    if (PyObject_HasAttrString(object_.ptr(), "close") != 0 &&
        !nb::steal(PyObject_CallMethod(object_.ptr(), "close", nullptr)).is_valid()) {
        PyErr_WriteUnraisable(object_.ptr());
    }
    object_.reset();
}

std::unique_ptr<Module> create_python_module(const PythonClass& type, const Value& settings, Context& context) {
    if (type.base == "Source") {
        return std::make_unique<PythonSource>(type, settings, context);
    }
    if (type.base == "Processor") {
        return std::make_unique<PythonProcessor>(type, settings, context);
    }
    if (type.base == "Sink") {
        return std::make_unique<PythonSink>(type, settings, context);
    }
    return std::make_unique<PythonEventFilter>(type, settings, context);
}

std::string run_python_command(Module& module, const std::string& name, const Value& arguments) {
    std::string answer;
    dynamic_cast<Guest&>(module).call(
        [&](nb::handle instance) { answer = nb::cast<std::string>(instance.attr("command")(name, arguments.dump())); });
    return answer;
}

}  // namespace daqling
