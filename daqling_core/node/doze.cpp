#include "daqling_core/node/doze.hpp"

namespace daqling {

bool Doze::is_due() {
    const auto now = Clock::now();
    const bool is_dense = now - std::exchange(last_call_, now) < length || has_dozed_;
    bool has_news = false;
    bool has_room = true;
    last_heads_.resize(context_.inputs().size());
    for (std::size_t index = 0; index < last_heads_.size(); ++index) {
        const Input& input = context_.inputs()[index];
        const std::uint64_t arrived = input.head() - std::exchange(last_heads_[index], input.head());
        has_news = has_news || arrived > 0;
        has_room = has_room && arrived < input.ring_bytes() / 4;
    }
    bool is_awaited = false;
    if (std::exchange(last_records_out_, records_out_.value()) != records_out_.value()) {
        const Content content = context_.output().stream().content;
        is_awaited = content == Content::decisions || is_framed(content);
    }
    return has_dozed_ = is_dense && has_news && has_room && !is_awaited;
}

}  // namespace daqling
