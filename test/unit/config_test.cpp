#include "daqling_core/config/document.hpp"
#include "daqling_core/config/json.hpp"
#include "daqling_core/config/text_file.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

/// The document, or the message with its place.
std::string load(const std::filesystem::path& path) {
    try {
        Diagnostics diagnostics;
        const Value document = load_document(path, diagnostics);
        diagnostics.throw_if_any();
        return document.dump();
    } catch (const Invalid& invalid) {
        return invalid.place().locate(invalid.what());
    } catch (const ConfigError& error) {
        return error.what();
    }
}

}  // namespace

TEST_CASE("Comments and trailing commas are ignored but not inside text", "[config]") {
    const auto value = parse_json(R"({ // one
        "a": [1, 2, /* two */ ], # three
        "b": "http://x/#y, ] \" /* z */",
    })");
    CHECK(value.dump() == R"({"a": [1, 2], "b": "http://x/#y, ] \" /* z */"})");
    CHECK_THROWS_AS(parse_json("[,]"), Invalid);
    CHECK_THROWS_AS(parse_json("[1,,]"), Invalid);
}

TEST_CASE("Every value knows its line", "[config]") {
    Diagnostics diagnostics;
    const auto value = parse_document("{\n\"a\": 1\n, /* \n */ \"b\": [\n2\n,\n3]}", {"f", "/"}, diagnostics);
    CHECK(value.at("a").place.line == 2);
    CHECK(value.at("b").place.line == 4);
    CHECK(value.at("b").as_list()[0].place.line == 5);
    CHECK(value.at("b").as_list()[1].place.line == 7);
}

TEST_CASE("Whole numbers keep all 64 bits and may have an exponent", "[config]") {
    CHECK(parse_json("18446744073709551615").as_integer<std::uint64_t>() == 18446744073709551615ULL);
    CHECK(parse_json("1e6").as_integer<int>() == 1'000'000);
    CHECK_THROWS_WITH(parse_json("1.5").as_integer<int>(), Contains("whole number"));
    CHECK_THROWS_WITH(parse_json("-1").as_integer<unsigned>(), Contains("at least 0"));
    CHECK_THROWS_WITH(parse_json("18446744073709551616").as_integer<std::uint64_t>(), Contains("at most"));
}

TEST_CASE("A syntax error has its line and a hint", "[config]") {
    const TemporaryFolder folder;
    CHECK_THAT(load(folder.write("f", "{\n\"a\": 1\n\"b\": 2}")), Contains("f:3: ") && Contains("comma missing"));
    CHECK_THAT(load(folder.write("f", "{\n\u201Ca\u201D: 1}")),
               Contains("f:2: ") && Contains("straight double quotes"));
    CHECK_THAT(load(folder.write("f", "{\"a\": {}")), Contains("} or ] missing"));
    CHECK_THAT(load(folder.write("f", "\n/* {}")), Contains("f:2: this comment has no closing"));
    CHECK_THAT(load(folder.write("f", " // nothing\n")), Contains("nothing in it"));
    CHECK_THAT(load(folder.write("f", "{\"a\": 1,\n\"a\": 2}")), Contains(R"(f:2: the key "a" is repeated)"));
}

TEST_CASE("A text file reads the same however it was saved", "[config]") {
    using namespace std::string_view_literals;
    const TemporaryFolder folder;
    for (const auto bytes : {"a\xC3\xA9\nb"sv, "\xEF\xBB\xBF\x61\xC3\xA9\r\nb"sv, "a\xE9\rb"sv,
                             "\xFF\xFE\x61\0\xE9\0\r\0\n\0b\0"sv, "\xFE\xFF\0a\0\xE9\0\n\0b"sv, "a\0\xE9\0\n\0b\0"sv}) {
        CHECK(read_text_file(folder.write("f", bytes)) == "a\u00E9\nb");
    }
    CHECK_THROWS_WITH(read_text_file(folder.write("f", "\x7F\x45LF\0\0"sv)), Contains("not a text file"));
}

TEST_CASE("A $ref brings a file or a part of one with its own paths", "[config]") {
    const TemporaryFolder folder;
    (void)folder.write("sub/common.json", R"({"a/b": [{"path": "data.bin", "n": 1}], "n": {"$ref": "#/a~1b/0/n"}})");
    const auto main = folder.write("main.json", R"({"x": {"$ref": "sub/common.json#/a~1b/0", "n": 2},
                                                    "y": {"$ref": "sub/common.json#/n"}})");
    CHECK(load(main) == R"({"x": {"path": "data.bin", "n": 2}, "y": 1})");
    Diagnostics diagnostics;
    CHECK(load_document(main, diagnostics).at("x").at("path").as_path() == folder.path() / "sub/data.bin");
    CHECK_THAT(load(folder.write("f", R"({"tpg": 1, "x": {"$ref": "#/tgp"}})")), Contains(R"(Did you mean "tpg")"));
    CHECK_THAT(load(folder.write("f", "{\n\"$ref\": \"gone.json\"}")), Contains("f:2: cannot open"));
}

TEST_CASE("Input past a limit is refused", "[config]") {
    const TemporaryFolder folder;
    CHECK_THAT(load(folder.write("f", std::string(100'000, '['))), Contains("nested more than 64"));
    CHECK_THAT(load(folder.write("f", R"({"a": {"$ref": "#/a"}})")), Contains("includes itself"));
    CHECK_THAT(load("/dev/zero"), Contains("larger than 32 MiB"));
    std::string bomb = fmt::format(R"({{"0": "{}")", std::string(100'000, 'x'));
    for (int level = 1; level < 40; ++level) {
        bomb += fmt::format(R"(, "{0}": [{{"$ref": "#/{1}"}}, {{"$ref": "#/{1}"}}])", level, level - 1);
    }
    CHECK_THAT(load(folder.write("f", bomb + "}")), Contains("more than 128 MiB"));
}

TEST_CASE("Sizes and rates and times take units", "[config]") {
    CHECK(Size::read("4GiB").bytes == 4ULL << 30U);
    CHECK(Size::read("1.5 kB").bytes == 1500);
    CHECK(Size::read("64\u00A0mib").bytes == 64U << 20U);
    CHECK(Size{1536}.text() == "1.5 KiB");
    CHECK(Rate::read("30kHz").records_per_second(1) == 30'000);
    CHECK(Rate::read("10 Gb/s").records_per_second(1250) == 1e6);
    CHECK(Rate::read("10 GB/s").records_per_second(1000) == 1e7);
    CHECK(Rate::read("2 mHz").per_second == 0.002);
    CHECK(Rate::read("max").is_max());
    CHECK(DataSpan::read("2us").ticks(62.5e6) == 125);
    CHECK(DataSpan::read("2 \u00B5s").ticks(1e9) == 2000);
    CHECK(DataSpan::read(4096).ticks(62.5e6) == 4096);
    CHECK(DataSpan::read(DataSpan::read("65us").write()).ticks(1e9) == 65'000);
    CHECK(read_duration("2min") == std::chrono::minutes{2});
    CHECK(read_duration(0.5) == std::chrono::milliseconds{500});
}

TEST_CASE("A quantity that could be misread is refused", "[config]") {
    CHECK_THROWS_WITH(Size::read("1,5 GB"), Contains("decimal point"));
    CHECK_THROWS_WITH(Size::read("4G"), Contains("4GiB"));
    CHECK_THROWS_WITH(Size::read("-1 kB"), Contains("negative"));
    CHECK_THROWS_WITH(Size::read("1e30 GB"), Contains("too large"));
    CHECK_THROWS_AS(Rate::read("nan"), Invalid);
    CHECK_THROWS_AS(DataSpan::read(0.5), Invalid);
    CHECK_THROWS_AS(read_duration(""), Invalid);
}

}  // namespace daqling::test
