#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// A record's header, and its payload wherever that lies.
struct Packet {
    Header header;
    std::span<const std::byte> payload;
};

class PacketProcessor;

/// Takes a source's packets to a module that runs in line, on the source's own threads. Watermarks and the end of the
/// run go through the ring. Before the module's run and after it, packets are passed over.
class InLineLink {
public:
    explicit InLineLink(std::size_t workers) : workers_(workers) {}

    /// `worker` is the number of the source's calling worker, or 0. What the module throws fails it, not the source.
    /// A marker comes alone.
    void process(std::size_t worker, std::span<const Packet> packets) noexcept;
    /// Whether the module's own ring is full, so that `process` might wait.
    [[nodiscard]] bool is_congested() const { return is_congested_.load(std::memory_order_relaxed); }

    /// Keeps a module attached while it lives.
    class Attachment {
    public:
        Attachment(InLineLink& link, PacketProcessor& module) : link_{link} { link.attach(&module); }
        Attachment(const Attachment&) = delete;
        Attachment& operator=(const Attachment&) = delete;
        ~Attachment() { link_.attach(nullptr); }

    private:
        InLineLink& link_;
    };

private:
    friend class PacketProcessor;

    struct alignas(128) Worker {
        std::mutex mutex;
        PacketProcessor* module = nullptr;
    };

    void attach(PacketProcessor* module);

    std::vector<Worker> workers_;
    std::atomic<bool> is_congested_ = false;
};

}  // namespace daqling
