#include "daqling_core/module/hatch.hpp"

#include <utility>

namespace daqling {
namespace {

/// Lives as long as its thread.
const std::shared_ptr<const void>& token_of_this_thread() {
    thread_local const std::shared_ptr<const void> token = std::make_shared<char>();
    return token;
}

}  // namespace

void Hatch::open() {
    const std::scoped_lock lock{mutex_};
    is_open_ = true;
}

void Hatch::close() {
    const std::scoped_lock lock{mutex_};
    is_open_ = false;
    full_since_.reset();
    changed_.notify_all();
}

void Hatch::set_limited(bool is_limited) {
    const std::scoped_lock lock{mutex_};
    is_limited_ = is_limited;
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
    taker_ = token_of_this_thread();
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
           (taker_.expired() || taker_.lock() == token_of_this_thread());
}

std::shared_ptr<Hatch> Hatches::of(const std::string& module) {
    const std::scoped_lock lock{mutex_};
    auto& hatch = hatches_[module];
    if (!hatch) {
        hatch = std::make_shared<Hatch>();
    }
    return hatch;
}

void Hatches::renew(const std::string& module) {
    auto hatch = std::make_shared<Hatch>();
    hatch->open();
    const std::scoped_lock lock{mutex_};
    if (const auto former = std::exchange(hatches_[module], std::move(hatch))) {
        former->close();
    }
}

}  // namespace daqling
