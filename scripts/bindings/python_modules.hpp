#pragma once

#include <memory>
#include <string>

#include "daqling_core/module/module.hpp"
#include "scripts/bindings/bindings.hpp"

namespace daqling {

/// Calls a module author's code from any thread. What that raises becomes an error of the core, with its traceback.
template <typename Call>
auto call_author(const Call& call) {
    const GilHeld acquire;
    try {
        return call();
    } catch (const nb::python_error& error) {
        const nb::object text = nb::module_::import_("daqling.module.faults").attr("describe")(error.value());
        throw Error{"{}", nb::cast<std::string>(text)};
    }
}

/// Calls a method that may last beyond the interpreter's end.
template <typename... Arguments>
nb::object call_method(nb::handle object, const char* method, const Arguments&... arguments) {
    const nb::object callable = object.attr(method);
    const nb::tuple all = nb::make_tuple(arguments...);
    PyObject* result = nullptr;
    unless_python_ends([&] { result = PyObject_CallObject(callable.ptr(), all.ptr()); });
    if (result == nullptr) {
        throw nb::python_error{};
    }
    return nb::steal(result);
}

/// A Python module's `Resource`. Any thread may make and destroy it.
class PythonResource {
public:
    PythonResource(const std::string& key, const Value& settings);
    PythonResource(const PythonResource&) = delete;
    PythonResource& operator=(const PythonResource&) = delete;
    ~PythonResource();

    [[nodiscard]] nb::handle object() const { return object_; }

private:
    nb::object object_;
};

/// What a loaded class is known by. It holds no Python object, so a plan can be copied and destroyed without the GIL.
struct PythonClass {
    std::string key;
    std::string base;
    bool has_resource = false;
};

std::unique_ptr<Module> create_python_module(const PythonClass& type, const Value& settings, Context& context);
std::string run_python_command(Module& module, const std::string& name, const Value& arguments);

}  // namespace daqling
