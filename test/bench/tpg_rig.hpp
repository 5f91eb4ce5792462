#pragma once

#include "daqling_core/module/module.hpp"
#include "daqling_core/module/registry.hpp"
#include "modules/hit_finder/hit_settings.hpp"
#include "modules/wib_frames/layout.hpp"

namespace daqling::bench {

inline constexpr std::size_t plane_streams = 40;
inline constexpr std::int16_t bench_threshold = 60;

/// A ring that holds exactly one turn of packets from 40 streams: noise, and pulses at random. It is filled once.
class FrameRing {
public:
    /// `rows` is a multiple of 128, so that they fill whole pages.
    FrameRing(const wib::Layout& layout, std::size_t rows, double pulses_per_second);

    [[nodiscard]] const wib::Layout& layout() const { return layout_; }
    [[nodiscard]] std::size_t rows() const { return rows_; }
    [[nodiscard]] const std::shared_ptr<Ring>& ring() const { return ring_; }
    /// Of stream `index` % 40, in row `index` / 40.
    [[nodiscard]] wib::MutableFrame at(std::size_t index) const;
    /// Of that many rows, in Gb.
    [[nodiscard]] double gigabits(std::size_t rows) const {
        return static_cast<double>(rows * plane_streams * layout_.bytes) * 8 / 1e9;
    }

    /// Publishes the same payloads as the next packets of their streams.
    void publish_a_turn();

private:
    [[nodiscard]] std::size_t row_bytes() const;
    void add_pulses(double per_second) const;

    const wib::Layout& layout_;
    std::size_t rows_;
    std::shared_ptr<Ring> ring_;
    RingWriter writer_;
    std::uint64_t next_row_ = 0;
};

/// The real module on such a ring, on the caller's thread, with a ring of its own for the hits.
class TpgRig {
public:
    /// Takes a first turn, and throws unless the hits of its start are the reference's.
    TpgRig(FrameRing& frames, const std::string& filter, std::uint32_t workers = 1);

    /// Takes a turn, and returns Gb/s: by the thread's CPU time, unless `by_wall_clock`.
    double measure(bool by_wall_clock = false);
    /// The same for the plain reference, on a few rows.
    [[nodiscard]] double measure_reference() const;
    /// In the last turn.
    [[nodiscard]] std::uint64_t hits() const { return hits_; }

private:
    [[nodiscard]] std::vector<Hit> reference_hits() const;
    void drain();

    FrameRing& frames_;
    HitSettings settings_;
    Registry registry_;
    ModuleSpec spec_;
    RunInfo run_{.number = 1};
    Log log_{"tpg", {}};
    std::shared_ptr<Status> status_;
    std::shared_ptr<Ring> output_;
    RingWriter writer_;
    RingReader reader_;
    std::unique_ptr<Context::Driver> driver_;
    std::unique_ptr<Module> module_;
    std::uint64_t hits_ = 0;
    /// While the first turn goes: the hits of its first rows, with times from its start.
    std::optional<std::vector<Hit>> early_hits_;
    Header first_;
};

}  // namespace daqling::bench
