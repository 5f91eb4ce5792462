#include "test/fuzz/json_mutator.hpp"

#include "daqling_core/config/json.hpp"

namespace daqling::fuzz {
namespace {

const Value::List& extremes() {
    static const Value list = parse_json(R"([null, true, false, [], {}, [[]], "", "max", "auto", "é", "a\u0000b",
        0, 1, 2, 3, 7, 8, 64, 65, 255, 256, 4096, 65535, 65536, 65537, 2147483648, 4294967295, 4294967296,
        9223372036854775807, 9223372036854775808, 18446744073709551615, -1, -9223372036854775808,
        0.5, 1e-9, 1e-320, 1e12, 1e19, 1e308, "0s", "1ns", "1e9 h", "1e300s", "-1us", "16 EiB", "1e30 GB/s",
        "1e-300Hz", "nan", "inf s"])");
    return list.as_list();
}

void collect_values(Value& value, std::vector<Value*>& all) {
    all.push_back(&value);
    if (value.is_list()) {
        for (auto& item : value.as_list()) {
            collect_values(item, all);
        }
    } else if (value.is_object()) {
        for (auto& member : value.as_object()) {
            collect_values(member.value, all);
        }
    }
}

template <typename Items>
auto any_of(Items& items, std::minstd_rand& random) {
    return items.begin() + static_cast<std::ptrdiff_t>(random() % items.size());
}

}  // namespace

void JsonMutator::learn(const Value& example) {
    if (example.is_list()) {
        for (const auto& item : example.as_list()) {
            learn(item);
        }
    } else if (example.is_object()) {
        for (const auto& member : example.as_object()) {
            known_.push_back(member);
            learn(member.value);
        }
    }
}

Value JsonMutator::any_value(std::minstd_rand& random) const {
    return known_.empty() || random() % 4 != 0 ? *any_of(extremes(), random) : any_of(known_, random)->value;
}

void JsonMutator::mutate(Value& root, std::minstd_rand& random) const {
    std::vector<Value*> all;
    collect_values(root, all);
    Value& value = **any_of(all, random);
    const auto choice = random() % 8;
    if (value.is_object() && choice < 5 && !known_.empty()) {
        const auto& [key, usual] = *any_of(known_, random);
        value.set(key, choice < 3 ? usual : any_value(random));
    } else if (value.is_object() && choice < 7 && !value.as_object().empty()) {
        value.as_object().erase(any_of(value.as_object(), random));
    } else if (value.is_list() && choice < 3 && !value.as_list().empty()) {
        value.as_list().erase(any_of(value.as_list(), random));
    } else if (value.is_list() && choice < 7) {
        value.push(choice < 6 && !value.as_list().empty() ? *any_of(value.as_list(), random) : any_value(random));
    } else if (value.is_number() && choice < 2) {
        value = value.as_number() + (choice == 0 ? 1 : -1);
    } else {
        value = choice == 2 ? Value{**any_of(all, random)} : any_value(random);
    }
}

}  // namespace daqling::fuzz
