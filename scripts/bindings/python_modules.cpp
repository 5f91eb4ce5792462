// The C++ modules that stand for Python's. daqling/module/instance.py is their other half.

#include "scripts/bindings/python_modules.hpp"

#include "daqling_core/module/event_filter.hpp"
#include "daqling_core/platform/blocked_signals.hpp"
#include "scripts/bindings/lender.hpp"
#include "scripts/bindings/module_link.hpp"

namespace daqling {
namespace {

nb::object instance_code() { return nb::module_::import_("daqling.module.instance"); }

/// What a call and a step are kept to, however slow the code. The controller takes a long one for a hang.
constexpr Duration pace = std::chrono::milliseconds{50};

/// The programs that a module starts inherit its thread's mask. Python's handlers run on the main thread in any case.
struct SignalsAllowed : SignalMask {
    SignalsAllowed() : SignalMask{sigset_t{}} {}
};

/// Makes this thread one and the same to Python, with its thread-local data, between the calls that take the GIL.
class PythonThread {
public:
    PythonThread() : before_{PyGILState_Ensure()}, state_{PyEval_SaveThread()} {}
    PythonThread(const PythonThread&) = delete;
    PythonThread& operator=(const PythonThread&) = delete;
    ~PythonThread() {
        unless_python_ends([this] { PyEval_RestoreThread(state_); });
        PyGILState_Release(before_);
    }

private:
    SignalsAllowed signals_;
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
                instance_ = call_method(instance_code(), "Instance", type.key, settings.dump(), link_, resource);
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
        call([](nb::handle instance) { call_method(instance, "finish"); });
    }

private:
    [[nodiscard]] ModuleLink& link() const { return *nb::inst_ptr<ModuleLink>(link_); }

    void leave() {
        const GilHeld acquire;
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
        if (input_ == nullptr || records_ == most_records_ || input_->peek() != &record ||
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
        ++records_;
        if (spent_ > pace) {
            input_->end_batch();
        }
    }

    void end_step() {
        flush();
        spent_ = {};
    }

    void flush() {
        if (input_ != nullptr) {
            const auto begun = Clock::now();
            guest_.call([this](nb::handle instance) {
                lender_.lend(batch_, [&](nb::handle data) { call_method(instance, "take", data, input_->name()); });
            });
            const Duration took = std::max<Duration>(Clock::now() - begun, Duration{1});
            spent_ += took;
            most_records_ = std::clamp<std::int64_t>(records_ * pace / took, 1, std::max(most_records_, 4 * records_));
        }
        records_ = 0;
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
    std::int64_t records_ = 0;
    std::int64_t most_records_ = 1;
    Duration spent_{};  ///< In this step.
};

class PythonSource : public FragmentSource, public Guest {
public:
    PythonSource(const PythonClass& type, const Value& settings, Context& context)
        : FragmentSource{context}, Guest{type, settings, context, this}, own_{context} {}

    Progress generate() override {
        // A step may come sooner than was asked for, and an instrument must not be polled at each.
        if (own_.elapsed() >= due_) {
            std::optional<double> seconds;
            call([&](nb::handle instance) {
                seconds = nb::cast<std::optional<double>>(call_method(instance, "generate"));
            });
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
        call([&](nb::handle instance) { call_method(instance, "advance", watermark); });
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
        batcher_.end_step();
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
        batcher_.end_step();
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
        : EventFilter{context}, Guest{type, settings, context}, inputs_{context.inputs()}, lender_{context} {}

    bool accept(const EventView& event) override {
        bool verdict = false;
        call([&](nb::handle instance) {
            lender_.lend(event.bytes(),
                         [&](nb::handle data) { verdict = nb::cast<bool>(call_method(instance, "accept", data)); });
        });
        if (Clock::now() >= step_ends_) {
            std::ranges::for_each(inputs_, &Input::end_batch);
            step_ends_ = Clock::now() + pace;
        }
        return verdict;
    }

    void finish() override { call_finish(); }

private:
    std::span<Input> inputs_;
    Lender lender_;
    Clock::time_point step_ends_;
};

}  // namespace

PythonResource::PythonResource(const std::string& key, const Value& settings) {
    const SignalsAllowed signals;
    call_author([&] { object_ = call_method(instance_code(), "make_resource", key, settings.dump()); });
}

PythonResource::~PythonResource() {
    const GilHeld acquire;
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
    dynamic_cast<Guest&>(module).call([&](nb::handle instance) {
        answer = nb::cast<std::string>(call_method(instance, "command", name, arguments.dump()));
    });
    return answer;
}

}  // namespace daqling
