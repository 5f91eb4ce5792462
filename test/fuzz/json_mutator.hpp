#pragma once

#include <random>
#include <string>
#include <vector>

#include "daqling_core/config/value.hpp"

namespace daqling::fuzz {

/// Changes JSON so that it stays JSON. A change of bytes hardly ever gets past the syntax.
class JsonMutator {
public:
    /// Takes the keys and values in it as things to put elsewhere.
    void learn(const Value& example);
    void mutate(Value& root, std::minstd_rand& random) const;

private:
    [[nodiscard]] Value any_value(std::minstd_rand& random) const;

    Value::Members known_;
};

}  // namespace daqling::fuzz
