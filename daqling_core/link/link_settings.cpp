#include "daqling_core/link/link_settings.hpp"

#include "daqling_core/module/setting_types.hpp"

namespace daqling {

PortRange PortRange::read(const Value& value) {
    if (value.is_null()) {
        return {};
    }
    if (!value.is_list() || value.as_list().size() != 2) {
        throw Invalid{value.place, "must be the first and the last port, such as [7000, 7099], not {}", value.brief()};
    }
    const auto first = value.as_list().front().as_integer<std::uint16_t>(1);
    return {first, value.as_list().back().as_integer<std::uint16_t>(first)};
}

LinkSettings LinkSettings::read(const Value& value) {
    LinkSettings settings{.far_end = value.at("far_end").as_text(),
                          .far_host = value.at("far_host").as_text(),
                          .listens = value.at("listens").as_bool(),
                          .encrypts = value.at("encrypts").as_bool(),
                          .is_expendable = value.at("is_expendable").as_bool(),
                          .queue_bytes = value.at("queue_bytes").as_integer<std::uint64_t>(),
                          .bytes_per_second = SettingType<std::optional<double>>::read(value.at("bytes_per_second"))};
    for (const auto& taker : value.at("takers").as_list()) {
        settings.takers.push_back(InputSpec::read(taker));
    }
    return settings;
}

Value LinkSettings::write() const {
    Value inputs = Value::list();
    for (const auto& taker : takers) {
        inputs.push(taker.write());
    }
    return Value::object({{"far_end", far_end},
                          {"far_host", far_host},
                          {"listens", listens},
                          {"encrypts", encrypts},
                          {"is_expendable", is_expendable},
                          {"queue_bytes", queue_bytes},
                          {"bytes_per_second", SettingType<std::optional<double>>::write(bytes_per_second)},
                          {"takers", std::move(inputs)}});
}

}  // namespace daqling
