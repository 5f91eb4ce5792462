#pragma once

#include <algorithm>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/config/value.hpp"

namespace daqling::bench {

struct Options {
    std::size_t rounds = 7;
    double seconds = 0.25;  ///< For one turn of a contestant that is limited by time.
    std::string tpg_peer;
    std::string directory;  ///< On the disk to measure.
};

struct Contestant {
    std::string name;
    std::function<double()> measure;
    std::optional<double> target;  ///< For the product's rate over this one's.
};

inline double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values.at(values.size() / 2);
}

inline void print_line(const Value& line) {
    fmt::print("{}\n", line.dump());
    (void)std::fflush(stdout);
}

/// Lets the contestants take turns, so that a machine that changes speed treats them alike, and prints their medians.
/// The first is the product.
inline void hold_contest(const std::string& work, const std::string& unit, const std::vector<Contestant>& contestants,
                         const Options& options) {
    std::vector<std::vector<double>> rates(contestants.size());
    for (std::size_t round = 0; round < options.rounds; ++round) {
        for (std::size_t index = 0; index < contestants.size(); ++index) {
            rates[index].push_back(contestants[index].measure());
        }
    }
    Value baselines = Value::list();
    for (std::size_t index = 1; index < contestants.size(); ++index) {
        const auto& [name, measure, target] = contestants[index];
        baselines.push(
            Value::object({{"name", name}, {"rate", median(rates[index])}, {"target", target ? *target : Value{}}}));
    }
    print_line(
        Value::object({{"work", work}, {"unit", unit}, {"rate", median(rates.front())}, {"baselines", baselines}}));
}

void bench_builder(const Options& options);
void bench_histogram(const Options& options);
void bench_link(const Options& options);
void bench_recorder(const Options& options);
void bench_ring(const Options& options);
void bench_tpg(const Options& options);
/// One turn of the peer alone, for the whole chain to be compared with.
void bench_tpg_peer(const Options& options);

}  // namespace daqling::bench
