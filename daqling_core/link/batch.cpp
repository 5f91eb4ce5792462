#include "daqling_core/link/batch.hpp"

#include "daqling_core/platform/error.hpp"
#include "daqling_core/record/payloads.hpp"

namespace daqling {
namespace {

bool suits_its_kind(const Header& header) {
    switch (header.kind) {
        case Kind::fragment:
        case Kind::decision:
        case Kind::histogram:
        case Kind::watermark:
        case Kind::absence:
        case Kind::event_open:
            return true;
        case Kind::hits:
            return header.size % sizeof(Hit) == 0;
        case Kind::event_close:
            return header.size % sizeof(Missing) == 0;
    }
    return false;
}

}  // namespace

void check_batch(std::span<const std::byte> bytes, std::uint64_t ring_bytes) {
    while (!bytes.empty()) {
        if (bytes.size() < sizeof(Header) || record_stride(header_at(bytes).size) > bytes.size()) {
            throw Error{"a batch ends within a record"};
        }
        const Header header = header_at(bytes);
        if (record_stride(header.size) > ring_bytes) {
            throw Error{R"(a record of {} bytes does not fit the ring of {} bytes. Raise "ring" of its module)",
                        header.size, ring_bytes};
        }
        if (!suits_its_kind(header)) {
            throw Error{"a record of kind {} with {} bytes is none that this version knows",
                        static_cast<unsigned>(header.kind), header.size};
        }
        bytes = bytes.subspan(record_stride(header.size));
    }
}

}  // namespace daqling
