#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "daqling_core/module/context.hpp"
#include "scripts/bindings/bindings.hpp"

namespace daqling {

class RingAlias;

/// Shows Python records where they lie in a ring, through a second, read-only mapping of it. Python cannot be made to
/// give a view back, so if it keeps one, a copy of those pages takes their place at the same addresses.
class Lender {
public:
    explicit Lender(Context& context);

    /// With the GIL: calls `use` with an object that has these bytes. Those outside any ring are copied.
    void lend(std::span<const std::byte> bytes, const std::function<void(nb::handle)>& use);

private:
    struct InputRing {
        std::span<const std::byte> twice;  ///< A ring is mapped twice in a row.
        std::shared_ptr<RingAlias> alias;
    };

    void take_back(InputRing& ring, std::span<const std::byte> lent);

    std::vector<InputRing> rings_;
    Counter kept_;
};

}  // namespace daqling
