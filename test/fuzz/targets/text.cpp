// A text file in any encoding, and the JSON in it.

#include "daqling_core/config/text_file.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds texts() {
    Seeds seeds = configs_in("layouts");
    const std::string text = "{\"a\": [1, -2.5e3, \"\\u00e9\\ud83d\\ude00\", null,], /* b */\r\n\"c\": {},} // d\r";
    std::string little;
    std::string big;
    for (const char letter : text) {
        little += {letter, '\0'};
        big += {'\0', letter};
    }
    seeds.insert(seeds.end(), {"\xEF\xBB\xBF" + text, little, "\xFF\xFE" + little, "\xFE\xFF" + big, "\"\xE9\x80\""});
    return seeds;
}

void decode_and_parse(Tape tape) {
    const std::string text = read_text_file(put("text.json", tape.take()));
    require(text.find('\r') == std::string::npos);
    require(surely([&] { return parse_json(quote(text)); }).is(text), "the decoded text is not UTF-8");
    const Value value = parse_json(text);
    // The first reading may change how a number is spelled, such as -0.
    const Value again = surely([&] { return parse_json(value.dump(true)); });
    require(surely([&] { return parse_json(value.dump()); }).dump() == again.dump());
    require(surely([&] { return parse_json(again.dump()); }).dump() == again.dump());
}

const Target text_target{"text", texts, decode_and_parse};

}  // namespace
}  // namespace daqling::fuzz
