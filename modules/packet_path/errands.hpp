#pragma once

#include <deque>
#include <vector>

#include "daqling_core/module/output.hpp"
#include "modules/packet_path/burst.hpp"

namespace daqling {

/// What is left to do with packets that have been judged, while they lie in one worker's receive buffers.
class Errands {
public:
    Errands(const Output& output, std::size_t worker) : in_line_{output.in_line()}, worker_{worker} {}

    /// `into` has been committed to the ring, within a draft.
    void add_copy(std::byte* into, const Pieces& payload) { copies_.push_back({into, &payload}); }

    void add_for_in_line(const Header& header, const Pieces& payload) {
        if (payload.first.size() == payload.size) {
            packets_.push_back({header, payload.first});
            return;
        }
        if (joined_in_use_ == joined_.size()) {
            joined_.emplace_back();
        }
        payload.copy_to(joined_[joined_in_use_]);
        packets_.push_back({header, joined_[joined_in_use_++]});
    }

    void process_in_line() {
        if (!packets_.empty()) {
            for (InLineLink* link : in_line_) {
                link->process(worker_, packets_);
            }
            packets_.clear();
            joined_in_use_ = 0;
        }
    }

    void run() {
        process_in_line();
        for (const auto& [into, payload] : copies_) {
            payload->copy_to(into);
        }
        copies_.clear();
    }

private:
    struct Copy {
        std::byte* into;
        const Pieces* payload;
    };

    std::span<InLineLink* const> in_line_;
    std::size_t worker_;
    std::vector<Copy> copies_;
    std::vector<Packet> packets_;
    /// For packets that came in several buffers.
    std::deque<std::vector<std::byte>> joined_;
    std::size_t joined_in_use_ = 0;
};

}  // namespace daqling
