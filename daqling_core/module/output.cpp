#include "daqling_core/module/output.hpp"

#include <algorithm>

#include "daqling_core/ring/prefetch.hpp"

namespace daqling {

void Output::write_all(std::span<const Record* const> records, std::size_t bytes) {
    if (records.empty() || !in_line_.empty()) {
        std::ranges::for_each(records, [this](const Record* record) { write(*record); });
        return;
    }
    std::byte* next = reserve(bytes - sizeof(Header)).data() - sizeof(Header);
    std::uint64_t payload_bytes = 0;
    for (const Record* record : records) {
        const auto whole = record->bytes();
        payload_bytes += record->size;
        prefetch_ahead<true>(next, record->size);
        std::memcpy(next, whole.data(), whole.size());
        next += whole.size();
    }
    records_ += records.size();
    bytes_ += payload_bytes;
    writer_.advance(bytes, records.size());
}

void Output::commit_in_line(const Header& header) {
    const Packet packet{header, reserve(header.size)};
    for (InLineLink* link : in_line_) {
        if (link->is_congested()) {
            writer_.publish();  // Whoever holds that module up may be waiting for this.
        }
        if (header.kind != Kind::watermark) {
            link->process(0, {&packet, 1});
        }
    }
    if (header.is_data()) {
        commit_aside(header);
    } else {
        writer_.commit(header);
    }
}

}  // namespace daqling
