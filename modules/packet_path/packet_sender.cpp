#include "modules/packet_path/packet_sender.hpp"

#include <algorithm>

namespace daqling {

void SenderSettings::check(const Planner& planner) const {
    if (rate.per_second < 1) {
        planner.refuse("rate", R"(needs a "rate" of at least 1 a second)");
    }
    for (const auto& input : planner.inputs()) {
        if (input.stream.max_payload > max_sent_bytes && !input.stream.learns_sources) {
            planner.refuse("", R"(cannot send the packets of "{}": they have up to {} bytes, and a datagram {})",
                           input.from, input.stream.max_payload, max_sent_bytes);
        }
    }
}

PacketSender::PacketSender(const SenderSettings& settings, Context& context)
    : sent_{context.counter("sent")},
      unsent_{context.loss_counter("unsent", "packets could not be sent. Its log says why")},
      pacer_{settings.rate.per_second},
      paces_bytes_{settings.rate.of_bytes} {}

Progress PacketSender::step(Context& context) {
    const auto now = Clock::now();
    const auto inputs = context.inputs();
    const std::uint64_t share = (pacer_.allowance(now) + inputs.size() - 1) / inputs.size();
    for (auto& input : inputs) {
        pacer_.spend(send_from(input, share), now);
    }
    if (!std::ranges::all_of(inputs, &Input::ended)) {
        return Progress::idle(pacer_.wait(now));
    }
    finish();
    return Progress::done();
}

std::uint64_t PacketSender::send_from(Input& input, std::uint64_t allowance) {
    std::uint64_t used = 0;
    while (const Record* record = used < allowance ? input.peek() : nullptr) {
        if (record->is_data()) {
            add(*record);
            used += paces_bytes_ ? record->size : 1;
        }
        input.pop(*record);
        if (!input.is_in_place()) {
            flush();
        }
    }
    flush();
    return used;
}

}  // namespace daqling
