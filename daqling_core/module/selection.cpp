#include "daqling_core/module/selection.hpp"

#include <algorithm>

namespace daqling {

Selection::Selection(const InputSpec& input) : picked_{input.sources}, share_{input.share} {
    if (share_.rule == Share::Rule::by_source) {
        known_ = input.stream.sources();
    }
}

bool Selection::is_in_share(const Record& record) const {
    if (share_.rule != Share::Rule::by_number || record.kind == Kind::watermark) {
        return true;
    }
    if (record.kind != Kind::event_open && event_ != Event::none) {
        return event_ == Event::own;
    }
    return share_.part.takes(record.sequence);
}

bool Selection::has_source_of(const Record& record) const {
    if (record.kind == Kind::watermark || record.kind == Kind::event_open || record.kind == Kind::event_close) {
        return true;
    }
    if (!picked_.empty()) {
        return std::ranges::binary_search(picked_, record.source);
    }
    return share_.rule != Share::Rule::by_source || std::ranges::binary_search(known_, record.source) ||
           (share_.part.takes_learned(record.source) && !std::ranges::binary_search(share_.others, record.source));
}

}  // namespace daqling
