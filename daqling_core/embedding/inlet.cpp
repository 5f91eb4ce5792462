#include "daqling_core/embedding/inlet.hpp"

#include "daqling_core/embedding/embedded.hpp"
#include "daqling_core/module/hatch_modules.hpp"

namespace daqling {

Inlet::Inlet(std::shared_ptr<Embedded> embedded, std::string module)
    : embedded_{std::move(embedded)}, module_{std::move(module)}, hatch_{embedded_->inlet(module_)} {}

bool Inlet::push(const Stamp& stamp, std::span<const std::byte> payload) const {
    return push_for(stamp, payload, Outlet::for_ever).value_or(false);
}

std::optional<bool> Inlet::push_for(const Stamp& stamp, std::span<const std::byte> payload, Duration timeout) const {
    const auto plan = embedded_->plan();
    const auto module =
        std::ranges::find_if(plan->modules, [&](const auto& each) { return each.spec.name == module_; });
    if (module == plan->modules.end()) {
        return false;
    }
    const auto& stream = module->spec.output;
    if (!stream) {
        return false;
    }
    SourceId source = 0;
    try {
        source = check_fragment(*stream, stamp, payload);
    } catch (const Error& error) {
        throw Error{"{}: {}", module_, error.what()};
    }
    return put(header_for_inlet(source, stamp), payload, timeout);
}

std::optional<bool> Inlet::put(const Header& header, std::span<const std::byte> payload, Duration timeout) const {
    auto outcome = Hatch::Outcome::not_yet;
    const bool is_answered = embedded_->await(timeout, [&](Duration slice) {
        outcome = hatch_->put(header, payload, slice);
        return outcome != Hatch::Outcome::not_yet;
    });
    return is_answered ? std::optional{outcome == Hatch::Outcome::done} : std::nullopt;
}

void Inlet::advance(Ticks time) const { (void)advance_for(time, Outlet::for_ever); }

bool Inlet::advance_for(Ticks time, Duration timeout) const {
    return put({.kind = Kind::watermark, .timestamp = time}, {}, timeout).has_value();
}

void Inlet::close() const { hatch_->close(); }

}  // namespace daqling
