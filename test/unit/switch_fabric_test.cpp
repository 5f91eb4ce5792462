#include <numeric>
#include <thread>

#include "modules/switch_fabric/fabric.hpp"
#include "modules/switch_fabric/steering_plan.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test::switching {
namespace {

using namespace std::chrono_literals;

constexpr Ipv4 host(unsigned port, unsigned number = 2) { return 10U << 24U | port << 8U | number; }

MacAddress mac_of(Ipv4 address) {
    return {{2, 0, 0, 0, static_cast<std::uint8_t>(address >> 8U), static_cast<std::uint8_t>(address)}};
}

constexpr std::uint8_t ack = 0x10;
constexpr std::uint8_t fin = 0x11;

/// A packet to make. Its number goes into the header of IP, as its id.
struct Packet {
    unsigned number = 0;
    Ipv4 to = host(1);
    unsigned payload = 1000;
    unsigned from_port = 5000;
    std::uint8_t flags = ack;
    std::uint8_t protocol = IPPROTO_TCP;
    unsigned fragment = 0;
    unsigned time_to_live = 64;
    Ipv4 from = host(0);

    [[nodiscard]] std::vector<std::byte> frame() const {
        const unsigned transport = protocol == IPPROTO_TCP ? 20 : 8;
        std::vector<unsigned> words{
            0x4500,      20 + transport + payload, number,    fragment,    time_to_live << 8U | protocol, 0,
            from >> 16U, from & 0xFFFFU,           to >> 16U, to & 0xFFFFU};
        words[5] = (0xFFFF - std::reduce(words.begin(), words.end()) % 0xFFFF) % 0xFFFF;
        words.insert(words.end(), {from_port, 6000, 0, 0, 0, 0, 0x5000U | flags});
        words.insert(words.begin(), {0x0200, 0, (from & 0xFF00U) | 1U, 0x0200, 0, from & 0xFFFFU, 0x0800});
        std::vector<std::byte> bytes;
        for (const unsigned word : words) {
            bytes.insert(bytes.end(), {static_cast<std::byte>(word >> 8U), static_cast<std::byte>(word & 0xFFU)});
        }
        bytes.resize(std::max<std::size_t>(34 + transport + payload, shortest_frame), std::byte{0x5A});
        return bytes;
    }
};

unsigned number_in(const Frame& frame) {
    return std::to_integer<unsigned>(frame.bytes[18]) << 8U | std::to_integer<unsigned>(frame.bytes[19]);
}

using Numbers = std::vector<unsigned>;

/// Port n is 10.0.n.1/24, and knows the hosts 2 to 9 there.
FabricSettings three_ports() {
    FabricSettings settings;
    for (unsigned port = 0; port < 3; ++port) {
        settings.ports.push_back({"", {host(port, 1), 24}});
        for (unsigned number = 2; number < 10; ++number) {
            settings.neighbours.macs[host(port, number)] = mac_of(host(port, number));
        }
    }
    return settings;
}

/// A fabric, the frames that it holds, and a clock.
struct Rig {
    explicit Rig(const FabricSettings& settings)
        : fabric{settings, {{mac_of(host(0, 1))}, {mac_of(host(1, 1))}, {mac_of(host(2, 1)), 1200}}} {}

    void put(std::uint32_t port, std::vector<std::byte> bytes) {
        arrivals.frames.push_back({frames.emplace_back(std::move(bytes))});
        fabric.receive(port, arrivals, now);
    }

    void put(const Packet& packet) { put(packet.from >> 8U & 0xFFU, packet.frame()); }

    Numbers take(std::size_t most = 10'000, std::uint32_t port = 1) {
        batch = {};
        due = fabric.take(port, now, most, batch);
        Numbers numbers;
        std::ranges::transform(batch.frames, std::back_inserter(numbers), number_in);
        return numbers;
    }

    std::uint64_t count(Count what) { return (tally += fabric.take_tally())[what]; }

    QueueAccount account(Ipv4 destination) {
        const auto all = fabric.accounts();
        const auto found = std::ranges::find(all, destination, &QueueAccount::destination);
        REQUIRE(found != all.end());
        return *found;
    }

    Fabric fabric;
    Clock::time_point now{1h};
    Clock::time_point due;
    std::deque<std::vector<std::byte>> frames;
    Fabric::Arrivals arrivals;
    Egress::Batch batch;
    Tally tally;
};

Arp answer_of(Ipv4 address, const MacAddress& mac) {
    const Ipv4 own = (address & ~0xFFU) | 1U;
    return {true, mac, to_address(address), mac_of(own), to_address(own)};
}

}  // namespace

TEST_CASE("The route table agrees with a search for the longest prefix", "[switch]") {
    Dice dice{1};
    // Few bits vary, so that networks nest. The ends of the address space are among them.
    const auto some_address = [&] {
        return static_cast<Ipv4>(dice.below(1ULL << 32U) & 0xC0810083U) ^ (dice.one_in(4) ? ~Ipv4{0} : 0);
    };
    for (int round = 0; round < 100; ++round) {
        std::vector<Route> routes;
        for (std::uint32_t count = dice.below(30); count > 0; --count) {
            routes.push_back({Prefix{some_address(), static_cast<std::uint32_t>(dice.below(33))}.network(), count});
        }
        const RouteTable table{routes};
        for (int probe = 0; probe < 100; ++probe) {
            const Ipv4 address = some_address();
            const Route* best = nullptr;
            for (const auto& route : routes) {
                if (route.network.contains(address) && (!best || route.network.length > best->network.length)) {
                    best = &route;
                }
            }
            const Route* found = table.find(address);
            REQUIRE((found ? found->port : 0) == (best ? best->port : 0));
        }
    }
}

TEST_CASE("Flow rules give the routes of a port one queue, and leave the first queue free", "[switch]") {
    auto settings = three_ports();
    settings.routes.by_network = {{{0, 0}, host(1)}, {{host(7), 32}, host(2)}};
    settings.destinations.by_destination = {{host(1, 2), {}}, {host(1, 3), {}}};
    const auto [by_route, by_destination] = plan_steering(settings, 3);
    using Plan = std::vector<SteeredNetwork>;
    CHECK(by_route ==
          Plan{{{host(7), 32}, 1}, {{host(0, 0), 24}, 1}, {{host(1, 0), 24}, 2}, {{host(2, 0), 24}, 1}, {{0, 0}, 2}});
    CHECK(by_destination == Plan{{{host(1, 2), 32}, 1}, {{host(1, 3), 32}, 2}});
    CHECK(plan_steering(settings, 1)[0].empty());
}

TEST_CASE("A forwarded frame changes only in its MAC addresses, its time to live and its checksum", "[switch]") {
    auto settings = three_ports();
    settings.routes.by_network = {{{0, 0}, host(2, 3)}, {{host(7, 0), 24}, host(1, 4)}};
    Rig rig{settings};
    for (const auto& [to, next_hop] : {std::pair{host(1), host(1)}, {host(7), host(1, 4)}, {host(8), host(2, 3)}}) {
        for (unsigned number = 0; number < 0x10000; number += 251) {
            rig.put({.number = number, .to = to});
            REQUIRE(rig.take(10, next_hop >> 8U & 0xFFU) == Numbers{number});
            auto expected = Packet{.number = number, .to = to, .time_to_live = 63}.frame();
            std::ranges::copy(bytes_of(mac_of(next_hop)), expected.begin());
            std::ranges::copy(bytes_of(mac_of((next_hop & ~0xFFU) | 1U)), expected.begin() + 6);
            REQUIRE(rig.frames.back() == expected);
        }
    }
}

TEST_CASE("A frame that is not forwarded is counted under its reason, and handed back", "[switch]") {
    const auto changed = [](std::size_t at, unsigned value) {
        auto frame = Packet{}.frame();
        frame[at] = static_cast<std::byte>(value);
        return frame;
    };
    auto cut = Packet{}.frame();
    cut.pop_back();
    const std::vector<std::pair<std::vector<std::byte>, Count>> cases{
        {Packet{.to = host(5)}.frame(), Count::unroutable},
        {Packet{.time_to_live = 1}.frame(), Count::expired},
        {Packet{.to = host(2), .payload = 1161}.frame(), Count::too_long},
        {cut, Count::malformed},
        {changed(19, 1), Count::malformed},
        {changed(46, 0x40), Count::malformed},
        {changed(5, 99), Count::ignored},
        {changed(12, 0x86), Count::ignored},
        {Packet{.to = host(1, 1)}.frame(), Count::ignored},
        {Packet{.to = host(1, 255)}.frame(), Count::ignored},
        {Packet{.to = 0xE0000001}.frame(), Count::ignored}};
    for (const auto& [frame, reason] : cases) {
        Rig rig{three_ports()};
        rig.put(0, frame);
        CHECK(rig.count(reason) == 1);
        CHECK(rig.arrivals.spent.size() == 1);
    }
}

TEST_CASE("No frame however cut or corrupt is read out of its bounds by a switch, or goes uncounted", "[switch]") {
    Dice dice{2};
    Rig rig{three_ports()};
    for (int round = 0; round < 5000; ++round) {
        const std::array<std::uint8_t, 3> protocols{IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP};
        auto frame =
            Packet{.to = host(1, 1 + dice.below(2)), .payload = 9, .protocol = protocols.at(dice.below(3))}.frame();
        // Words that change places leave the header's checksum right.
        if (dice.one_in(4)) {
            std::swap_ranges(&frame[16], &frame[18], &frame[18 + 2 * dice.below(8)]);
        }
        frame[dice.below(frame.size())] = static_cast<std::byte>(dice.below(256));
        rig.put(0, {frame.begin(), frame.end() - static_cast<int>(dice.one_in(2) ? dice.below(frame.size()) : 0)});
    }
    const std::size_t sent = rig.take().size() + rig.take(10'000, 0).size();
    CHECK(sent > 500);
    CHECK(rig.count(Count::malformed) > 500);
    CHECK(sent + rig.arrivals.spent.size() == 5000);
}

TEST_CASE("Packets wait in order for the answer to ARP", "[switch]") {
    Rig rig{three_ports()};
    const Ipv4 stranger = host(1, 50);
    rig.put({.number = 1, .to = stranger, .payload = 10});
    rig.put({.number = 2, .to = stranger});
    rig.put({.number = 3, .to = stranger, .payload = 10});
    rig.put({.number = 4});
    CHECK(rig.take() == Numbers{4});
    REQUIRE(rig.batch.messages.size() == 1);
    CHECK(rig.batch.messages[0].to.number() == stranger);
    CHECK(rig.batch.messages[0].from.number() == host(1, 1));

    rig.put(1, answer_of(stranger, mac_of(stranger)).frame());
    CHECK(rig.take() == Numbers{1, 2, 3});
    CHECK(is_addressed_to(rig.batch.frames.at(0).bytes, mac_of(stranger)));

    SECTION("It asks again after a time, sends meanwhile, and follows a new card") {
        rig.now += Neighbours::trusted_for;
        rig.put({.number = 5, .to = stranger});
        CHECK(rig.take() == Numbers{5});
        CHECK(rig.batch.messages.size() == 1);
        rig.put(1, answer_of(stranger, mac_of(77)).frame());
        rig.put({.to = stranger});
        rig.take();
        CHECK(is_addressed_to(rig.batch.frames.at(0).bytes, mac_of(77)));
    }
    SECTION("ARP does not change a fixed neighbour") {
        rig.put(1, answer_of(host(1), mac_of(77)).frame());
        rig.put({});
        rig.take();
        CHECK(is_addressed_to(rig.batch.frames.at(0).bytes, mac_of(host(1))));
    }
}

TEST_CASE("Packets for a host that never answers are given up after three seconds", "[switch]") {
    Rig rig{three_ports()};
    rig.put({.to = host(1, 50)});
    rig.put({.to = host(1, 50), .payload = 0});
    const auto begun = rig.now;
    std::size_t questions = 0;
    for (; rig.take().empty() && rig.batch.spent.empty() && rig.now < begun + 1min; rig.now = rig.due) {
        questions += rig.batch.messages.size();
    }
    CHECK(rig.now - begun == 3s);
    CHECK(questions == 15);
    CHECK(rig.count(Count::unresolved) == 2);
    CHECK(rig.account(host(1, 50)).depth == 0);
}

TEST_CASE("A switch answers ARP only for its own address on that port, and learns who asked", "[switch]") {
    Rig rig{three_ports()};
    for (const Ipv4 wanted : {host(1, 1), host(0, 1), host(1, 3)}) {
        rig.put(1, Arp{.from_mac = mac_of(9), .from = to_address(host(1, 50)), .to = to_address(wanted)}.frame());
    }
    rig.put({.number = 1, .to = host(1, 50)});
    CHECK(rig.take() == Numbers{1});
    REQUIRE(rig.batch.messages.size() == 1);
    CHECK(rig.batch.messages[0].frame() ==
          Arp{true, mac_of(host(1, 1)), to_address(host(1, 1)), mac_of(9), to_address(host(1, 50))}.frame());
}

TEST_CASE("Acknowledgements and control traffic pass a queue, but nothing passes its own flow", "[switch]") {
    auto settings = three_ports();
    settings.control_ports = {22};
    Rig rig{settings};
    rig.put({.number = 1});
    rig.put({.number = 2, .payload = 10});
    rig.put({.number = 3, .payload = 0, .flags = fin});
    rig.put({.number = 4, .payload = 0});
    rig.put({.number = 5, .payload = 255, .from_port = 5001});
    rig.put({.number = 6, .payload = 256, .from_port = 5002});
    rig.put({.number = 7, .from_port = 22});
    rig.put({.number = 8, .protocol = IPPROTO_ICMP});
    rig.put({.number = 9, .payload = 10, .protocol = IPPROTO_UDP, .fragment = 100});
    rig.put({.number = 10, .payload = 10, .protocol = IPPROTO_UDP});
    CHECK(rig.take() == Numbers{4, 5, 7, 8, 1, 2, 3, 6, 9, 10});
    CHECK(rig.count(Count::bypassed) == 4);

    rig.put({.number = 11, .from_port = 5002});
    rig.put({.number = 12, .payload = 10});
    CHECK(rig.take() == Numbers{12, 11});
}

TEST_CASE("A full queue drops the newest, and costs no other queue anything", "[switch]") {
    auto settings = three_ports();
    settings.depth = 5;
    settings.destinations.by_destination[host(1)] = {.depth = 3};
    Rig rig{settings};
    for (unsigned number = 0; number < 10; ++number) {
        rig.put({.number = number, .to = host(1, 2 + number % 2)});
    }
    CHECK(rig.account(host(1)).depth == 3);
    CHECK(rig.take() == Numbers{0, 2, 4, 1, 3, 5, 7, 9});
    const auto account = rig.account(host(1));
    CHECK(std::tuple{account.depth, account.high_water, account.dropped, account.sent} == std::tuple{0U, 3U, 2U, 3U});
    CHECK(rig.account(host(1, 3)).dropped == 0);
    CHECK(rig.count(Count::dropped) == 2);
}

TEST_CASE("A spare queue is bound by data, and goes to another port once it has been idle", "[switch]") {
    using Binding = QueueAccount::Binding;
    auto settings = three_ports();
    settings.spare_queues = 1;
    settings.destinations.by_destination[host(1, 9)] = {};
    Rig rig{settings};
    rig.put({.payload = 10});
    rig.put({.to = host(1, 9)});
    CHECK(rig.count(Count::bindings) == 0);
    rig.put({});
    rig.take();
    CHECK(rig.account(host(1)).binding == Binding::detected);

    rig.now += 999ms;
    rig.take();
    rig.put({.number = 1, .to = host(2)});
    CHECK(rig.count(Count::shared) == 1);
    rig.now += 100ms;
    rig.take();
    CHECK(rig.account(host(1)).binding == Binding::released);
    CHECK(rig.account(host(1, 9)).binding == Binding::fixed);

    // It stays with its earlier packet, though a queue is free.
    rig.put({.number = 2, .to = host(2)});
    CHECK(rig.count(Count::shared) == 2);
    CHECK(rig.take(10, 2) == Numbers{1, 2});
    rig.put({.to = host(2)});
    CHECK(rig.account(host(2)).binding == Binding::detected);
    CHECK(rig.count(Count::bindings) == 2);
}

TEST_CASE("Each destination gets its own rate, in the bits of a cable", "[switch]") {
    auto settings = three_ports();
    settings.rate = {1e6, true};
    settings.rate_burst = {5000};
    settings.destinations.by_destination[host(1, 3)] = {.rate = Rate{3e6, true}};
    Rig rig{settings};
    for (unsigned number = 0; number < 4000; ++number) {
        rig.put({.to = host(1, 2 + number % 2), .payload = 1000 - 54 - 24});
    }
    CHECK(rig.take().size() == 2 * 6);
    for (const auto end = rig.now + 500ms; rig.now < end;) {
        rig.now = std::min(rig.due, end);
        rig.take(32);
    }
    CHECK(rig.account(host(1)).sent == 506);
    CHECK(rig.account(host(1, 3)).sent == Approx(1506).margin(1));

    rig.now += 1h;
    CHECK(rig.take().size() == Approx(2 * 6).margin(1));
}

TEST_CASE("The queues of a port get equal bytes, whatever their packets and the device's appetite", "[switch]") {
    Rig rig{three_ports()};
    const std::array<unsigned, 3> payloads{300, 700, 1460};
    for (unsigned number = 0; number < 3000; ++number) {
        rig.put({.to = host(1, 2 + number % 3), .payload = payloads.at(number % 3)});
    }
    const std::size_t appetite = GENERATE(1, 3, 32);
    for (std::size_t taken = 0; taken < 1200;) {
        taken += rig.take(appetite).size();
    }
    for (unsigned index = 1; index < 3; ++index) {
        CHECK(rig.account(host(1, 2 + index)).sent * wire_bytes(54 + payloads.at(index)) ==
              Approx(rig.account(host(1)).sent * wire_bytes(54 + payloads[0])).margin(6000));
    }
}

TEST_CASE("Every flow keeps its order while queues fill, are shared and are reused", "[switch]") {
    auto settings = three_ports();
    settings.neighbours = {};
    settings.spare_queues = 2;
    settings.depth = 40;
    settings.rate = {2e6, true};
    settings.rate_burst = {3000};
    settings.release_after = 2ms;
    Rig rig{settings};
    Dice dice{GENERATE(1U, 2U, 3U)};
    std::vector<unsigned> flow_of{0};
    std::map<unsigned, unsigned> newest;
    std::size_t sent = 0;
    const auto send_some = [&] {
        for (const unsigned number : rig.take(dice.below(8))) {
            REQUIRE(std::exchange(newest[flow_of[number]], number) < number);
            ++sent;
        }
        for (const Arp& question : rig.batch.messages) {
            rig.put(1, answer_of(question.to.number(), mac_of(1)).frame());
        }
    };
    for (unsigned number = 1; number <= 6000; ++number) {
        const auto flow = flow_of.emplace_back(number / 200 + dice.below(12));
        rig.put({.number = number,
                 .to = host(1, 2 + flow / 3),
                 .payload = dice.one_in(2) ? 10U : 1400U,
                 .from_port = flow,
                 .protocol = IPPROTO_UDP,
                 .fragment = dice.one_in(30) ? 0x2000U : 0U});
        for (int rests = dice.one_in(150) ? 200 : static_cast<int>(dice.one_in(3)); rests > 0; --rests) {
            rig.now += 300us;
            send_some();
        }
    }
    while (rig.fabric.holds_any_from(Clock::time_point::max())) {
        rig.now += 1ms;
        send_some();
    }
    CHECK(sent + rig.count(Count::dropped) == 6000);
    for (const Count seen : {Count::dropped, Count::shared, Count::releases, Count::bypassed}) {
        CHECK(rig.count(seen) > 10);
    }
}

TEST_CASE("At the end of a run only the packets from before it are given up", "[switch]") {
    Rig rig{three_ports()};
    rig.put({.number = 1});
    rig.put({.number = 2});
    rig.now += 1ms;
    rig.put({.number = 3});
    CHECK(rig.take(1) == Numbers{1});
    std::vector<Frame> spent;
    CHECK(rig.fabric.discard(1, rig.now, spent));
    CHECK(number_in(spent.at(0)) == 2);
    CHECK(rig.count(Count::unsent) == 1);
    CHECK_FALSE(rig.fabric.holds_any_from(rig.now));
    CHECK(rig.take() == Numbers{3});
}

TEST_CASE("Two threads receive for one port while a third sends", "[switch]") {
    constexpr unsigned count = 2000;
    Rig rig{three_ports()};
    const auto receive = [&](std::uint32_t port, std::deque<std::vector<std::byte>>& frames) {
        Fabric::Arrivals arrivals;
        for (unsigned number = 0; number < count; ++number) {
            const Packet packet{.number = port * count + number, .payload = 1 + number % 500, .from = host(port)};
            arrivals.frames.push_back({frames.emplace_back(packet.frame())});
            rig.fabric.receive(port, arrivals, rig.now);
        }
    };
    std::array<std::deque<std::vector<std::byte>>, 2> frames;
    const std::jthread first{[&] { receive(0, frames[0]); }};
    const std::jthread second{[&] { receive(2, frames[1]); }};
    std::array<unsigned, 3> next{0, 0, 2 * count};
    for (const auto deadline = Clock::now() + 1min; next[0] + next[2] < 4 * count; std::this_thread::yield()) {
        if (Clock::now() > deadline) {
            FAIL("some packets never came out");
        }
        for (const unsigned number : rig.take(32)) {
            REQUIRE(number == next.at(number / count)++);
        }
    }
}

}  // namespace daqling::test::switching
