#include "daqling_core/module/test_bench.hpp"

#include <algorithm>

#include "daqling_core/config/document.hpp"

namespace daqling {
namespace {

std::shared_ptr<Ring> make_ring(const Stream& stream, std::uint64_t demanded = 0) {
    const auto bytes = std::max<std::uint64_t>({4U << 20U, 4 * record_stride(stream.max_payload), demanded});
    return Ring::create({}, round_up(bytes, page_bytes), 1);
}

}  // namespace

struct TestBench::Feed {
    Feed(const Stream& stream, const std::shared_ptr<Ring>& ring, TestBench& bench)
        : writer{ring}, output{stream, writer, [this, &bench](std::size_t bytes) {
                                   bench.run();
                                   if (!writer.has_room(bytes)) {
                                       throw Error{"the module holds the whole ring of an input"};
                                   }
                               }} {}

    RingWriter writer;
    Output output;
};

TestBench::TestBench(ModuleType type, const std::string& settings, const std::vector<Stream>& inputs,
                     const std::filesystem::path& folder)
    : type_{std::move(type)},
      spec_{.name = type_.name, .type = type_.name},
      run_{.number = 1, .folder = folder, .topology = Value::object()},
      log_{type_.name, {}} {
    for (const auto& stream : inputs) {
        spec_.inputs.push_back({.from = fmt::format("input{}", spec_.inputs.size()),
                                .stream = stream,
                                .cursor = 0,
                                .fed_live = stream.live});
    }
    Diagnostics diagnostics;
    const Value given = parse_document(settings, {"settings", std::filesystem::current_path()}, diagnostics);
    const std::any values = type_.read_settings(given, spec_.name, diagnostics);
    diagnostics.throw_if_any();
    Planner planner{spec_, given};
    type_.plan(values, planner);
    if (type_.has_output && !spec_.output) {
        spec_.output = planner.merged();
    }

    status_ = Status::create({}, spec_);
    driver_ = std::make_unique<Context::Driver>(spec_, run_, *status_, log_, [this] { return now_; });
    for (const auto& input : spec_.inputs) {
        std::uint64_t demanded = 0;
        for (const auto& demand : planner.demands()) {
            demanded = std::max(demanded, demand.input == feeds_.size() ? demand.bytes : 0);
        }
        const auto ring = make_ring(input.stream, demanded);
        feeds_.push_back(std::make_unique<Feed>(input.stream, ring, *this));
        driver_->connect_input(ring, nullptr);
    }
    if (spec_.output) {
        const auto ring = make_ring(*spec_.output);
        writer_ = std::make_unique<RingWriter>(ring);
        collector_ = std::make_unique<RingReader>(ring, run_.number, 0);
        driver_->connect_output(*writer_, [this](std::size_t /*bytes*/) {
            ++waits_;
            collect();
            collector_->release(collector_->position());
        });
    }
    if (type_.acquire) {
        driver_->lend(type_.acquire(values));
    }
    module_ = type_.create(values, driver_->context());
}

TestBench::~TestBench() = default;

Output& TestBench::input(std::size_t index) { return feeds_.at(index)->output; }

void TestBench::end_input(std::size_t index) { feeds_.at(index)->writer.finish(run_.number); }

bool TestBench::run() {
    for (const auto& feed : feeds_) {
        feed->writer.publish();
    }
    while (module_) {
        driver_->begin_step();
        const Progress progress = module_->step(driver_->context());
        const bool moved = driver_->end_step();
        collect();
        if (progress.state == Progress::State::done) {
            module_.reset();
        } else if (progress.state == Progress::State::idle && !moved) {
            return false;
        }
    }
    return true;
}

void TestBench::finish() {
    for (std::size_t index = 0; index < feeds_.size(); ++index) {
        end_input(index);
    }
    if (!run()) {
        throw Error{"the module waits, though it has no more input to wait for"};
    }
}

std::string TestBench::send(const std::string& command, const std::string& arguments) {
    Diagnostics diagnostics;
    const Command& declared = type_.command(command);
    const std::any values =
        declared.read_arguments(parse_document(arguments, {"arguments", std::filesystem::current_path()}, diagnostics));
    if (run()) {
        throw Error{"the module has ended its run"};
    }
    std::string answer = declared.run(*module_, values);
    run();
    return answer;
}

void TestBench::set_paused(bool paused) {
    run();
    driver_->set_paused(paused);
}

void TestBench::hold_output(bool held) {
    holds_output_ = held;
    collect();
}

void TestBench::stop() {
    driver_->set_stopping();
    finish();
}

std::vector<StoredRecord> TestBench::records(Kind kind) const {
    std::vector<StoredRecord> found;
    std::ranges::copy_if(written_, std::back_inserter(found),
                         [&](const Header& header) { return header.kind == kind; });
    return found;
}

std::uint64_t TestBench::held_bytes(std::size_t index) const { return feeds_.at(index)->writer.ring().used_bytes(); }

void TestBench::collect() {
    if (!collector_) {
        return;
    }
    collector_->poll();
    while (const Record* record = collector_->peek()) {
        written_.push_back(StoredRecord::copy_of(*record));
        collector_->pop(*record);
    }
    if (!holds_output_) {
        collector_->release(collector_->position());
    }
}

}  // namespace daqling
