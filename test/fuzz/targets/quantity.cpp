// What people write as one word: numbers with units, and addresses.

#include "daqling_core/config/units.hpp"
#include "modules/external_trigger/board_clock.hpp"
#include "modules/packet_path/arp.hpp"
#include "modules/switch_fabric/prefix.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds quantities() {
    return {"4GiB",
            "1.5 kB",
            "10 Gb/s",
            "30kHz",
            "max",
            "2us",
            "-3 ms",
            "2 min",
            "1e6",
            "10.0.1.1/24",
            "10.0.0.2:66",
            "[fd00::3]:66",
            "02:00:5e:10:00:01"};
}

template <typename Item>
bool reads_as(const Value& value) {
    try {
        round_trip<Item>(value);
        return true;
    } catch (const Invalid&) {
        return false;
    }
}

void read_in_every_way(Tape tape) {
    const std::string word{tape.take()};
    const auto prefix = Prefix::parse(word);
    require(!prefix || Prefix::parse(prefix->text()) == prefix);
    const Value value = !word.empty() && std::isdigit(static_cast<unsigned char>(word.back())) != 0 &&
                                word.find_first_of(":/") == std::string::npos
                            ? parse_json(word)
                            : Value{word};
    const std::array accepted{prefix.has_value(),          reads_as<Size>(value),
                              reads_as<Rate>(value),       reads_as<DataShift>(value),
                              reads_as<IpAddress>(value),  reads_as<Ports>(value),
                              reads_as<MacAddress>(value), reads_as<SenderMap>(Value::object({{word, 1}}))};
    if (reads_as<DataSpan>(value)) {
        require(DataSpan::read(value).ticks(1) <= DataSpan::read(value).ticks(1e12));
    }
    if (std::ranges::count(accepted, true) == 0 || !value.is_text() || reads_as<DataSpan>(value)) {
        require(read_duration(value) >= Duration{});
    }
}

const Target quantity_target{"quantity", quantities, read_in_every_way};

}  // namespace
}  // namespace daqling::fuzz
