#include "scripts/bindings/lender.hpp"

#include <nanobind/ndarray.h>
#include <sys/mman.h>

#include "daqling_core/platform/memory.hpp"

namespace daqling {

class RingAlias {
public:
    /// Empty if the kernel cannot map this memory again.
    static std::shared_ptr<RingAlias> of(std::span<const std::byte> twice) {
        void* room = ::mmap(nullptr, twice.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (room == MAP_FAILED) {
            return nullptr;
        }
        auto alias = std::make_shared<RingAlias>(std::span{static_cast<std::byte*>(room), twice.size()});
        const std::size_t capacity = twice.size() / 2;
        for (const std::size_t offset : {std::size_t{0}, capacity}) {
            // With an old size of 0, this maps the same shared pages again.
            if (::mremap(const_cast<std::byte*>(twice.data()), 0, capacity, MREMAP_MAYMOVE | MREMAP_FIXED,
                         &alias->bytes_[offset]) == MAP_FAILED) {
                return nullptr;
            }
        }
        return ::mprotect(room, twice.size(), PROT_READ) == 0 ? alias : nullptr;
    }

    explicit RingAlias(std::span<std::byte> bytes) : bytes_{bytes} {}
    RingAlias(const RingAlias&) = delete;
    RingAlias& operator=(const RingAlias&) = delete;
    ~RingAlias() { unmap(bytes_); }

    [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

    /// Leaves only the pages of `part`, with what they hold now. Another thread may be reading them.
    void freeze(std::span<const std::byte> part) {
        const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
        const std::size_t begin = offset / page_bytes * page_bytes;
        const std::size_t end = round_up(offset + part.size(), page_bytes);
        const auto pages = bytes_.subspan(begin, end - begin);
        void* copy = ::mmap(nullptr, pages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (copy == MAP_FAILED) {
            refuse();
        }
        RingAlias unless_moved{{static_cast<std::byte*>(copy), pages.size()}};
        std::ranges::copy(part, unless_moved.bytes_.subspan(offset - begin).begin());
        if (::mremap(copy, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, pages.data()) == MAP_FAILED) {
            refuse();
        }
        unless_moved.bytes_ = {};
        unmap(bytes_.first(begin));
        unmap(bytes_.subspan(end));
        bytes_ = pages;
    }

private:
    static void unmap(std::span<std::byte> bytes) {
        if (!bytes.empty()) {
            ::munmap(bytes.data(), bytes.size());
        }
    }

    [[noreturn]] static void refuse() {
        throw Error{"keeps more views of its batches than can be mapped ({}). Keep copies instead", system_message()};
    }

    std::span<std::byte> bytes_;
};

Lender::Lender(Context& context) : kept_{context.counter("views_kept")} {
    for (const auto& input : context.inputs()) {
        if (input.is_in_place()) {
            rings_.push_back({{reinterpret_cast<const std::byte*>(&input.held_at(0)), 2 * input.ring_bytes()}});
        }
    }
}

void Lender::lend(std::span<const std::byte> bytes, const std::function<void(nb::handle)>& use) {
    const auto ring = std::ranges::find_if(rings_, [&](const InputRing& each) {
        return std::less_equal{}(each.twice.data(), bytes.data()) &&
               std::less{}(bytes.data(), each.twice.data() + each.twice.size());
    });
    if (ring != rings_.end() && !ring->alias) {
        ring->alias = RingAlias::of(ring->twice);
    }
    if (ring == rings_.end() || !ring->alias) {
        use(nb::bytes{bytes.data(), bytes.size()});
        return;
    }
    using Claim = std::shared_ptr<RingAlias>;
    const auto lent =
        ring->alias->bytes().subspan(static_cast<std::size_t>(bytes.data() - ring->twice.data()), bytes.size());
    try {
        const nb::capsule owner{new Claim{ring->alias},
                                [](void* claim) noexcept { delete static_cast<Claim*>(claim); }};
        use(nb::ndarray<nb::numpy, const std::uint8_t>{lent.data(), {lent.size()}, owner}.cast());
    } catch (...) {
        take_back(*ring, lent);
        throw;
    }
    take_back(*ring, lent);
}

void Lender::take_back(InputRing& ring, std::span<const std::byte> lent) {
    if (ring.alias.use_count() > 1) {
        ++kept_;
        std::exchange(ring.alias, nullptr)->freeze(lent);
    }
}

}  // namespace daqling
