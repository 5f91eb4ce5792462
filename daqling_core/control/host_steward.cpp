#include "daqling_core/control/host_steward.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daqling_core/config/units.hpp"
#include "daqling_core/control/abandoned_run.hpp"
#include "daqling_core/control/control_line.hpp"
#include "daqling_core/control/run_folder.hpp"
#include "daqling_core/control/snapshot_text.hpp"
#include "daqling_core/control/wall_clock.hpp"
#include "daqling_core/topology/host_plan.hpp"
#include "daqling_core/topology/placement.hpp"

namespace daqling {
namespace {

/// Should the host be lost, the controller still knows most of its files.
constexpr Duration time_between_listings = std::chrono::seconds{1};
constexpr std::uint64_t largest_log_piece = 4U << 20U;

}  // namespace

std::optional<Value> HostSteward::serve(const Value& request) {
    const Value& command = request.at("command");
    if (command.is("place")) {
        Plan plan = read_host_plan(request.at("plan"));
        place_modules(plan);
        return write_placement(plan);
    }
    if (command.is("brief")) {
        brief(request);
        return Value::object();
    }
    if (command.is("watch") && plan_) {
        gauges_ = std::make_unique<LocalGauges>(*plan_, workspace_);
        return Value::object();
    }
    if (command.is("check_output")) {
        return check_output(request);
    }
    if (command.is("close_run")) {
        return close_run();
    }
    if (command.is("plots")) {
        return Value::object({{"plots", gauges_ && preparing_.empty() ? gauges_->plots() : Value::object()}});
    }
    return std::nullopt;
}

void HostSteward::brief(const Value& request) {
    Plan plan = read_host_plan(request.at("plan"));
    plan.topology = request.at("topology");
    const auto registry = std::make_shared<Registry>(registry_);
    for (const auto& folder : request.at("plugins").as_list()) {
        registry->add_folder(folder.as_text());
    }
    plan.registry = registry;
    if (!post_) {
        require_shared_memory(plan, workspace_.folder().parent_path());
        post_ = std::make_unique<LocalPost>(workspace_, plan.processes.size(), false);
        pids_.assign(plan.processes.size(), 0);
    }
    host_ = request.at("host").as_text();
    period_ = read_duration(request.at("period"));
    plan_ = std::make_shared<const Plan>(std::move(plan));
}

Value HostSteward::check_output(const Value& request) {
    Value given = request.at("output");
    given.place.origin = std::make_shared<const Origin>(Origin{"", std::filesystem::current_path()});
    const auto output = given.as_path();
    std::error_code error;
    std::filesystem::create_directories(output, error);
    if (error || ::access(output.c_str(), W_OK | X_OK) != 0) {
        throw Error{R"(cannot keep runs in {}: {}. Give the host an "output" that it can write to)", output.string(),
                    error ? error.message() : system_message()};
    }
    output_ = std::filesystem::canonical(output);
    return Value::object(
        {{"output", output_.string()}, {"highest", highest_run_number(output_)}, {"time", wall_seconds()}});
}

void HostSteward::open_run(std::uint64_t number) {
    run_ = RunInfo{number, output_ / run_folder_name(number), plan_->topology};
    log_offsets_.assign(plan_->modules.size(), 0);
    note_run(workspace_.folder(), *plan_, *run_, host_);
    try {
        std::filesystem::create_directories(run_->folder / "logs");
        // Hosts that share a disk all come here, and the controller may have been first.
        const File file{run_->folder / "topology.json", O_WRONLY | O_CREAT | O_EXCL};
        const std::string text = plan_->topology.dump(true) + '\n';
        file.write_at(0, std::as_bytes(std::span{text}));
    } catch (const std::exception&) {
        return;  // If the folder is of no use, the nodes will say so.
    }
}

Value HostSteward::close_run() {
    Value answer = Value::object({{"files", files()}});
    for (auto pieces = take_logs(); !pieces.empty(); pieces = take_logs()) {
        std::ranges::move(pieces, std::back_inserter(closing_logs_));
    }
    forget_run(workspace_.folder());
    run_.reset();
    return answer;
}

Value HostSteward::files() const {
    if (!run_ || !gauges_) {
        return Value::list();
    }
    std::vector<ModuleSnapshot> modules(plan_->modules.size());
    for (std::size_t module = 0; module < modules.size(); ++module) {
        if (is_readable(module)) {
            modules[module] = gauges_->snapshot(module);
        }
    }
    Value files = list_files(*plan_, run_->folder, modules, host_);
    for (auto& file : files.as_list()) {
        // The same on all hosts that share the disk.
        struct stat status{};
        (void)::stat((run_->folder / file.at("path").as_text()).c_str(), &status);
        file.add("identity", fmt::format("{} {}.{}", status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec));
    }
    return files;
}

void HostSteward::pass_on(std::size_t node, Value letter) {
    if (node >= pids_.size()) {
        return;  // The plan was refused, so there are none.
    }
    const bool prepares = letter.at("command").is("prepare");
    if (prepares || letter.at("command").is("rejoin")) {
        Value& run = prepares ? letter : letter.set("run", letter.at("run"));
        if (const auto number = run.at("run").as_integer<std::uint64_t>(); !run_ || run_->number != number) {
            open_run(number);
        }
        run.set("folder", (output_ / run_folder_name(run.at("run").as_integer<std::uint64_t>())).string());
        run.set("topology", plan_->topology);
    }
    if (prepares) {
        preparing_[node] = letter.at("id").as_integer<std::uint64_t>();
    }
    post_->send(node, std::move(letter));
}

void HostSteward::kill(std::size_t node, int pid) {
    if (pids_.at(node) == pid) {
        post_->kill(node, pid);
    }
}

Value HostSteward::take_letters() {
    Value letters = Value::list();
    while (auto letter = post_ ? post_->receive({}) : std::nullopt) {
        if (letter->body.find("hello") != nullptr) {
            pids_.at(letter->node) = letter->body.at("pid").as_integer<int>();
        }
        const auto awaited = preparing_.find(letter->node);
        const Value* id = letter->body.find("id");
        if (awaited != preparing_.end() && (id == nullptr || id->as_integer<std::uint64_t>() == awaited->second)) {
            preparing_.erase(awaited);
        }
        letters.push(Value::list({letter->node, std::move(letter->body)}));
    }
    return letters;
}

bool HostSteward::is_readable(std::size_t module) const {
    const std::size_t node = plan_->modules[module].process;
    return !preparing_.contains(node) || !is_alive(node);
}

std::vector<int> HostSteward::outline() const {
    std::vector<int> outline = pids_;
    for (std::size_t node = 0; node < pids_.size(); ++node) {
        outline[node] = is_alive(node) ? pids_[node] : 0;
    }
    for (std::size_t module = 0; gauges_ && module < plan_->modules.size(); ++module) {
        outline.push_back(static_cast<int>(gauges_->phase(module)));
    }
    return outline;
}

Value HostSteward::take_state(bool is_last) {
    // First: of a node that is told dead, all counts are then final.
    outline_ = outline();
    Value modules = Value::list();
    for (std::size_t module = 0; gauges_ && module < plan_->modules.size(); ++module) {
        modules.push(is_readable(module) ? ModuleReading{gauges_->snapshot(module), gauges_->levels(module)}.write()
                                         : Value{});
    }
    Value state = Value::object({{"alive", Value::list_of(std::span{outline_}.first(pids_.size()))}});
    state.add("modules", std::move(modules));
    if (run_ && (is_last || Clock::now() - files_listed_at_ >= time_between_listings)) {
        files_listed_at_ = Clock::now();
        state.add("files", files());
    }
    return state;
}

std::vector<HostSteward::LogPiece> HostSteward::take_logs() {
    if (!run_) {
        return std::exchange(closing_logs_, {});
    }
    std::vector<LogPiece> pieces;
    for (std::size_t module = 0; module < log_offsets_.size(); ++module) {
        const auto path = run_->folder / "logs" / (plan_->modules[module].spec.name + ".log");
        std::uint64_t& offset = log_offsets_[module];
        std::error_code error;
        if (const std::uint64_t size = file_size(path, error); !error && size > offset) {
            std::string bytes(std::min(size - offset, largest_log_piece), '\0');
            try {
                bytes.resize(File{path, O_RDONLY}.read_at(offset, std::as_writable_bytes(std::span{bytes})));
            } catch (const Error&) {
                continue;  // It has just been deleted, or its disk is gone.
            }
            if (!bytes.empty()) {
                const std::uint64_t from = std::exchange(offset, offset + bytes.size());
                pieces.push_back({run_->number, module, from, std::move(bytes)});
            }
        }
    }
    return pieces;
}

}  // namespace daqling
