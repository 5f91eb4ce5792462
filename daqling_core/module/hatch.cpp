#include "daqling_core/module/hatch.hpp"

namespace daqling {

void Hatch::open() {
    const std::scoped_lock lock{mutex_};
    is_open_ = is_limited_ = true;
}

void Hatch::close() {
    const std::scoped_lock lock{mutex_};
    is_open_ = false;
    full_since_.reset();
    changed_.notify_all();
}

void Hatch::lift_limit() {
    const std::scoped_lock lock{mutex_};
    is_limited_ = false;
    full_since_.reset();
}

Hatch::Outcome Hatch::put(Header header, std::span<const std::byte> payload, Duration timeout) {
    std::unique_lock lock{mutex_};
    const auto can_answer = [this] { return !is_open_ || !is_limited_ || records_.size() < limit_bytes; };
    if (!can_answer()) {
        full_since_ = full_since_.value_or(Clock::now());
        if (!changed_.wait_for(lock, timeout, can_answer)) {
            return Outcome::not_yet;
        }
    }
    if (!is_open_) {
        return Outcome::closed;
    }
    const std::size_t start = records_.size();
    header.size = static_cast<std::uint32_t>(payload.size());
    for (const auto piece : {bytes_of(header), payload}) {
        records_.insert(records_.end(), piece.begin(), piece.end());
    }
    records_.resize(start + record_stride(payload.size()));
    if (start == 0) {
        changed_.notify_all();
    }
    return Outcome::done;
}

Hatch::Outcome Hatch::take(std::vector<std::byte>& records, Duration timeout) {
    records.clear();
    std::unique_lock lock{mutex_};
    taker_ = std::this_thread::get_id();
    if (!changed_.wait_for(lock, timeout, [this] { return !is_open_ || !records_.empty(); })) {
        return Outcome::not_yet;
    }
    records.swap(records_);
    full_since_.reset();
    changed_.notify_all();
    return records.empty() ? Outcome::closed : Outcome::done;
}

bool Hatch::waits_for_this_thread(Duration time) const {
    const std::scoped_lock lock{mutex_};
    return full_since_ && Clock::now() - *full_since_ >= time &&
           (taker_ == std::thread::id{} || taker_ == std::this_thread::get_id());
}

std::shared_ptr<Hatch> Hatches::of(const std::string& module) {
    const std::scoped_lock lock{mutex_};
    auto& hatch = hatches_[module];
    if (!hatch) {
        hatch = std::make_shared<Hatch>();
    }
    return hatch;
}

}  // namespace daqling
