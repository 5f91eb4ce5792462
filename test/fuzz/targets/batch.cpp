// A batch of records from another host.

#include "daqling_core/link/batch.hpp"

#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds batches() {
    return {laid_out({}, "abc") + laid_out({.kind = Kind::hits}, raw(Hit{})) + laid_out({.kind = Kind::watermark}) +
            laid_out({.kind = Kind::event_close}, raw(Missing{}))};
}

void unpack_batch(Tape tape) {
    constexpr std::uint64_t ring_bytes = 1024;
    const auto batch = as_bytes(tape.take());
    check_batch(batch, ring_bytes);
    std::size_t at = 0;
    while (at < batch.size()) {
        const Header header = header_at(batch.subspan(at));
        require(record_stride(header.size) <= ring_bytes);
        require(header.kind != Kind::hits || header.size % sizeof(Hit) == 0);
        at += record_stride(header.size);
    }
    require(at == batch.size());
}

const Target batch_target{"batch", batches, unpack_batch};

}  // namespace
}  // namespace daqling::fuzz
