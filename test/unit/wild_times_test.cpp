#include "daqling_core/config/json.hpp"
#include "daqling_core/control/snapshot_text.hpp"
#include "daqling_core/link/link_ends.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {

TEST_CASE("A time in a message that would overflow a clock is refused", "[hostile]") {
    const auto reading = [](const char* time) {
        const auto text =
            fmt::format(R"([1, 0, 0, 0, 0, 0, false, [], [], [], [], [["a", "b", true, 1, 0, {}]], "", []])", time);
        return ModuleReading::read(parse_json(text), std::chrono::hours{-1});
    };
    CHECK_NOTHROW(reading("1800000000000000000"));
    CHECK_THROWS_AS(reading("9223372036854775807"), Invalid);

    Value terms = LinkTerms{Keys::make(), "127.0.0.1", {}, std::chrono::seconds{5}}.write();
    CHECK(LinkTerms::read(terms).patience == std::chrono::seconds{5});
    terms.set("patience", 1e12);
    CHECK_THROWS_WITH(LinkTerms::read(terms), Contains("is too long"));
}

}  // namespace daqling::test
