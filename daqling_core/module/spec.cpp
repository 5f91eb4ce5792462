#include "daqling_core/module/spec.hpp"

#include "daqling_core/module/setting_types.hpp"

namespace daqling {
namespace {

using Names = SettingType<std::vector<std::string>>;
using Numbers = SettingType<std::vector<std::uint32_t>>;
using OptionalNumber = SettingType<std::optional<std::uint32_t>>;

Share read_share(const Value& value) {
    return {static_cast<Share::Rule>(value.at("rule").as_integer<std::uint8_t>()),
            {value.at("index").as_integer<std::uint32_t>(), value.at("count").as_integer<std::uint32_t>()},
            Numbers::read(value.at("others"))};
}

Value write_share(const Share& share) {
    return Value::object({{"rule", static_cast<int>(share.rule)},
                          {"index", share.part.index},
                          {"count", share.part.count},
                          {"others", Numbers::write(share.others)}});
}

}  // namespace

InputSpec InputSpec::read(const Value& value) {
    return {.from = value.at("from").as_text(),
            .stream = Stream::read(value.at("stream")),
            .cursor = OptionalNumber::read(value.at("cursor")),
            .sources = Numbers::read(value.at("sources")),
            .fed_live = value.at("fed_live").as_bool(),
            .replica_of = value.at("replica_of").as_text(),
            .to_every_replica = value.at("to_every_replica").as_bool(),
            .share = read_share(value.at("share")),
            .in_line_workers = value.at("in_line_workers").as_integer<std::uint32_t>(),
            .via = value.at("via").as_text()};
}

Value InputSpec::write() const {
    return Value::object({{"from", from},
                          {"stream", stream.write()},
                          {"cursor", OptionalNumber::write(cursor)},
                          {"sources", Numbers::write(sources)},
                          {"fed_live", fed_live},
                          {"replica_of", replica_of},
                          {"to_every_replica", to_every_replica},
                          {"share", write_share(share)},
                          {"in_line_workers", in_line_workers},
                          {"via", via}});
}

ModuleSpec ModuleSpec::read(const Value& value) {
    ModuleSpec spec{
        .name = value.at("name").as_text(),
        .type = value.at("type").as_text(),
        .settings = value.at("settings"),
        .replica = {value.at("replica").as_integer<std::uint32_t>(), value.at("replicas").as_integer<std::uint32_t>()},
        .shares_by_itself = value.at("shares_by_itself").as_bool(),
        .cpus = Numbers::read(value.at("cpus")),
        .workers = value.at("workers").as_integer<std::uint32_t>(),
        .card = value.at("card").as_text(),
        .numa_node = OptionalNumber::read(value.at("numa_node")),
        .ring_bytes = value.at("ring_bytes").as_integer<std::uint64_t>(),
        .readers = Names::read(value.at("readers")),
        .samplers = Names::read(value.at("samplers")),
        .finite = value.at("finite").as_bool(),
        .listens = value.at("listens").as_bool(),
        .matched_by_time = value.at("matched_by_time").as_bool(),
        .matched_by_sequence = value.at("matched_by_sequence").as_bool(),
        .findings = value.at("findings"),
        .plot_points = value.at("plot_points").as_integer<std::uint32_t>()};
    for (const auto& input : value.at("inputs").as_list()) {
        spec.inputs.push_back(InputSpec::read(input));
    }
    if (!value.at("output").is_null()) {
        spec.output = Stream::read(value.at("output"));
    }
    return spec;
}

Value ModuleSpec::write() const {
    Value list = Value::list();
    for (const auto& input : inputs) {
        list.push(input.write());
    }
    return Value::object({{"name", name},
                          {"type", type},
                          {"settings", settings},
                          {"replica", replica.index},
                          {"replicas", replica.count},
                          {"shares_by_itself", shares_by_itself},
                          {"cpus", Numbers::write(cpus)},
                          {"workers", workers},
                          {"card", card},
                          {"numa_node", OptionalNumber::write(numa_node)},
                          {"inputs", std::move(list)},
                          {"output", output ? output->write() : Value{}},
                          {"ring_bytes", ring_bytes},
                          {"readers", Names::write(readers)},
                          {"samplers", Names::write(samplers)},
                          {"finite", finite},
                          {"listens", listens},
                          {"matched_by_time", matched_by_time},
                          {"matched_by_sequence", matched_by_sequence},
                          {"findings", findings},
                          {"plot_points", plot_points}});
}

}  // namespace daqling
