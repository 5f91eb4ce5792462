#include "daqling_core/topology/placement.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daqling_core/platform/card.hpp"
#include "daqling_core/platform/memory.hpp"
#include "daqling_core/platform/preferred_node.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using Cpus = std::vector<std::uint32_t>;

// Two sockets of four cores. The second hyperthread of cpu 0 is cpu 1 in the first, and cpu 8 in the second.
constexpr const char* siblings_adjacent = "pack:2 numa:1 core:4 pu:2";
constexpr const char* siblings_apart = "pack:2 numa:1 core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)";

/// A host with the card "left" on node 0 and "right" on node 1, and a plan to place on it.
struct Lab {
    Lab() {
        add_card("left", "0000:3b:00.0", "0");
        add_card("right", "0000:af:00.0", "1");
    }

    void add_card(const std::string& name, const std::string& pci, const std::string& node,
                  const std::string& below = "") const {
        const auto device = sysfs.write("devices/" + pci + "/numa_node", node + "\n").parent_path();
        std::filesystem::create_directories(device / below);
        link("bus/pci/devices/" + pci, device);
        link("class/net/" + name + "/device", device / below);
    }

    void link(const std::string& name, const std::filesystem::path& target) const {
        std::filesystem::create_directories((sysfs.path() / name).parent_path());
        std::filesystem::create_symlink(target, sysfs.path() / name);
    }

    /// Without `cpus`, they are "auto".
    void add(ModuleSpec spec) {
        const bool auto_cpus = spec.cpus.empty();
        plan.modules.push_back({.spec = std::move(spec), .auto_cpus = auto_cpus});
    }

    void place(const char* layout = siblings_apart) { place_modules(plan, Machine::synthetic(layout), sysfs.path()); }

    [[nodiscard]] const ModuleSpec& at(std::size_t index) const { return plan.modules.at(index).spec; }

    TemporaryFolder sysfs;
    Plan plan;
};

std::size_t resident_pages(const Mapping& mapping) {
    std::vector<unsigned char> pages(mapping.bytes().size() / page_bytes);
    REQUIRE(::mincore(mapping.data(), pages.size() * page_bytes, pages.data()) == 0);
    return static_cast<std::size_t>(std::ranges::count_if(pages, [](unsigned page) { return (page & 1U) != 0; }));
}

/// Of this thread, or -1 where NUMA calls are forbidden.
int memory_policy() {
    int policy = -1;
    ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL);
    return policy;
}

}  // namespace

TEST_CASE_METHOD(Lab, "A reader and what it feeds get whole cores by the card, but not the first", "[placement]") {
    const bool adjacent = GENERATE(true, false);
    add({.name = "reader", .workers = 2, .card = "right", .listens = true});
    add({.name = "tpg", .inputs = {{.from = "reader"}}});
    place(adjacent ? siblings_adjacent : siblings_apart);
    CHECK(plan.interrupt_cpus == (adjacent ? Cpus{8} : Cpus{4}));
    CHECK(at(0).cpus == (adjacent ? Cpus{10, 12} : Cpus{5, 6}));
    CHECK(at(1).cpus == (adjacent ? Cpus{14} : Cpus{7}));
    CHECK(at(0).numa_node == 1U);
    CHECK(at(1).numa_node == 1U);
    CHECK(plan.remarks.empty());
}

TEST_CASE_METHOD(Lab, "No hyperthread of a core that is listed by hand is given away", "[placement]") {
    const bool adjacent = GENERATE(true, false);
    add({.name = "reader", .workers = 2, .card = "left", .listens = true});
    add({.name = "other", .cpus = {adjacent ? 3U : 9U}});
    place(adjacent ? siblings_adjacent : siblings_apart);
    CHECK(at(0).cpus == (adjacent ? Cpus{4, 6} : Cpus{2, 3}));
}

TEST_CASE_METHOD(Lab, "Readers come first, and a full node overflows to the next with a remark", "[placement]") {
    add({.name = "generator"});
    add({.name = "reader", .workers = 3, .card = "right", .listens = true});
    add({.name = "disk", .inputs = {{.from = "generator"}, {.from = "reader"}}});
    place();
    CHECK(at(1).cpus == Cpus{5, 6, 7});
    CHECK(at(0).cpus == Cpus{0});
    CHECK(at(2).cpus == Cpus{1});
    CHECK(at(2).numa_node == 0U);
    REQUIRE(plan.remarks.size() == 2);
    CHECK_THAT(plan.remarks[1], Contains("disk: its neighbours are on NUMA node 1, but not all its cores (1) are"));
}

TEST_CASE_METHOD(Lab, "One card's overflow does not take the cores of another's reader", "[placement]") {
    add({.name = "large", .workers = 4, .card = "left", .listens = true});
    add({.name = "small", .workers = 2, .card = "af:00.0", .listens = true});
    place();
    CHECK(plan.interrupt_cpus == Cpus{0, 4});
    CHECK(at(0).cpus == Cpus{1, 2, 3, 7});
    CHECK(at(0).numa_node == 0U);
    CHECK(at(1).cpus == Cpus{5, 6});
    CHECK(plan.remarks.size() == 1);
}

TEST_CASE_METHOD(Lab, "What feeds a sender goes to the sender's card", "[placement]") {
    add({.name = "generator"});
    add({.name = "sender", .card = "0000:AF:00.0", .inputs = {{.from = "generator"}}});
    place();
    CHECK(at(1).cpus == Cpus{5});
    CHECK(at(0).cpus == Cpus{6});
}

TEST_CASE_METHOD(Lab, "With too few cores the rest stay unpinned, and keep their node", "[placement]") {
    add({.name = "first", .workers = 5, .card = "right", .listens = true});
    add({.name = "second", .workers = 3, .card = "right", .listens = true});
    add({.name = "third", .workers = 3, .card = "right", .listens = true});
    add({.name = "disk", .inputs = {{.from = "first"}}});
    place();
    CHECK(at(1).cpus == Cpus{5, 6, 7});
    CHECK(at(2).cpus == Cpus{0, 1, 2});
    CHECK(at(0).cpus.empty());
    CHECK(at(3).cpus.empty());
    CHECK(at(3).numa_node == 1U);
    CHECK_THAT(plan.remarks.at(0), Contains(R"(first, disk: not pinned, as "cpus": "auto" needs 5 more)"));
}

TEST_CASE_METHOD(Lab, "Cores that this process may not use are not chosen", "[placement]") {
    Machine machine = Machine::synthetic(siblings_apart);
    machine.cores.at(1).usable_cpu.reset();
    machine.cores.at(2).usable_cpu = 10;
    add({.name = "reader", .workers = 2, .card = "nowhere", .listens = true});
    place_modules(plan, machine, sysfs.path());
    CHECK(plan.interrupt_cpus == Cpus{0});
    CHECK(at(0).cpus == Cpus{10, 3});
}

TEST_CASE_METHOD(Lab, "A reader without a card hands on the node of its cores", "[placement]") {
    add({.name = "reader", .workers = 3, .listens = true});
    add({.name = "tpg", .inputs = {{.from = "reader"}}});
    place();
    CHECK(at(1).cpus == Cpus{4});
    CHECK_THAT(plan.remarks.at(0), Contains("tpg: its neighbours are on NUMA node 0"));
}

TEST_CASE_METHOD(Lab, "Memory follows the card, or else cores that are all on one node", "[placement]") {
    add({.name = "together", .cpus = {5, 14}});
    add({.name = "astride", .cpus = {1, 6}});
    add({.name = "afar", .cpus = {7}, .card = "left"});
    place();
    CHECK(at(0).numa_node == 1U);
    CHECK_FALSE(at(1).numa_node.has_value());
    CHECK(at(2).numa_node == 0U);
    CHECK(plan.interrupt_cpus.empty());
    REQUIRE(plan.remarks.size() == 1);
    CHECK_THAT(plan.remarks[0], Contains("afar: its card is on NUMA node 0"));
}

TEST_CASE_METHOD(Lab, "A card is found by name, by address, and below a VLAN", "[placement]") {
    add_card("lo", "0000:01:00.0", "3");
    add_card("guest", "0000:02:00.0", "2", "virtio0");
    add_card("desktop", "0000:03:00.0", "-1");
    link("class/net/right.7/lower_right", sysfs.path() / "class/net/right");
    CHECK(numa_node_of_card("127.0.0.1", sysfs.path()) == 3U);
    CHECK(numa_node_of_card("guest", sysfs.path()) == 2U);
    CHECK(numa_node_of_card("right.7", sysfs.path()) == 1U);
    for (const char* card : {"", "desktop", "0.0.0.0", "::", "absent", "..", "../net/left", "net_memif0,role=server"}) {
        CHECK_FALSE(numa_node_of_card(card, sysfs.path()).has_value());
    }
    CHECK_FALSE(numa_node_of_card(std::string(5000, 'x'), sysfs.path()).has_value());
}

TEST_CASE("A node is preferred only within the scope, and one that does not exist is no error", "[placement]") {
    const int before = memory_policy();
    {
        const PreferredNode preferred{0};
        CHECK(memory_policy() == (before == MPOL_DEFAULT ? MPOL_PREFERRED : before));
    }
    CHECK(memory_policy() == before);
    const PreferredNode absent{GENERATE(1000U, 5000U)};
    CHECK(memory_policy() == before);
}

TEST_CASE("A large mapping is aligned for huge pages, and sparse unless it asks for them", "[placement]") {
    const Mapping mapping{2 * huge_page_bytes + 100};
    CHECK(reinterpret_cast<std::uintptr_t>(mapping.data()) % huge_page_bytes == 0);
    mapping.bytes().front() = mapping.bytes().back() = std::byte{1};
    CHECK(resident_pages(mapping) == 1);
}

}  // namespace daqling::test
