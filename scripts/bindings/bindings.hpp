#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/module/registry.hpp"
#include "scripts/bindings/gil.hpp"

namespace daqling {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<GilReleased>;
using Folders = std::vector<std::filesystem::path>;

/// The types that Python sees, with those in `folders` first.
Registry make_registry(const Folders& folders = {});

ModuleType load_python_type(const std::filesystem::path& file, const std::string& name);

void bind_embedding(nb::module_& module);
void bind_hosts(nb::module_& module);

/// The bytes of any object that has them in a row. It is made and destroyed with the GIL.
class BufferOf {
public:
    explicit BufferOf(nb::handle object) {
        if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_C_CONTIGUOUS) != 0) {
            throw nb::python_error{};
        }
    }
    BufferOf(const BufferOf&) = delete;
    BufferOf& operator=(const BufferOf&) = delete;
    ~BufferOf() { PyBuffer_Release(&view_); }

    [[nodiscard]] std::span<const std::byte> bytes() const {
        return {static_cast<const std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
    }

private:
    Py_buffer view_{};
};

/// Calls into Python from any thread. What it raises becomes an error of the core, with only the message.
template <typename Call>
auto call_python(const Call& call) {
    const GilHeld acquire;
    try {
        return call();
    } catch (const nb::python_error& error) {
        const nb::object text = nb::str{error.value()}.attr("encode")("utf-8", "replace");
        const std::string message = nb::borrow<nb::bytes>(text).c_str();
        if (error.matches(nb::module_::import_("daqling._core").attr("TopologyError"))) {
            throw ConfigError{message};
        }
        throw Error{"{}", message};
    }
}

}  // namespace daqling
