#pragma once

#include <exception>
#include <thread>
#include <vector>

#include "daqling_core/module/fragment_source.hpp"
#include "scripts/bindings/bindings.hpp"

namespace daqling {

/// A Python module's way to its context and output. Python may keep it, or pass it to another thread: it then refuses.
class ModuleLink {
public:
    /// `source` is null unless the module is one.
    ModuleLink(Context& context, FragmentSource* source) : context_{&context}, source_{source} {}

    static void bind(nb::module_& module);

    void cut() { context_ = nullptr; }
    /// Throws what ended a wait for the output, whether or not Python has let that through.
    void throw_if_interrupted() const;

private:
    [[nodiscard]] Context& context() const;
    [[nodiscard]] FragmentSource& source() const;
    [[nodiscard]] std::string describe() const;
    void write_record(const Header& header, std::span<const std::byte> payload) const;
    void forward(std::span<const std::byte> records, std::span<const std::byte> keep) const;
    template <typename Call>
    void without_gil(Call call);

    Context* context_;
    FragmentSource* source_;
    std::thread::id thread_ = std::this_thread::get_id();
    std::vector<Counter> counters_;
    std::vector<Plot> plots_;
    std::exception_ptr interruption_;
};

}  // namespace daqling
