#include "daqling_core/control/alarm_actions.hpp"

#include <algorithm>
#include <set>

#include "daqling_core/control/report.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

constexpr std::size_t most_under_way = 8;  ///< For each action, as is the next.
constexpr std::size_t most_waiting = 256;

const char* event_of(const Alarm& alarm) { return alarm.active ? "raised" : "cleared"; }

/// Chat services show "text", so that says it all.
Value write_news(const AlarmActions::News& news) {
    const Alarm& alarm = news.alarm;
    return Value::object({{"event", event_of(alarm)},
                          {"text", fmt::format("{}, run {}: {}: {}: {}", news.system, news.run,
                                               alarm.active ? "alarm" : "alarm cleared", alarm.module, alarm.text)},
                          {"time", iso_time(alarm.last_change)},
                          {"system", news.system},
                          {"host", host_name()},
                          {"run", news.run},
                          {"folder", news.folder.string()},
                          {"alarm", alarm.write()}});
}

std::string curl_option(std::string_view name, std::string_view text) {
    std::string line = fmt::format("{} = \"", name);
    for (const char c : text) {
        line += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    }
    return line + "\"\n";
}

ChildProcess::Options process_for(const AlarmAction& action, const AlarmActions::News& news) {
    const std::string json = write_news(news).dump();
    if (action.command.empty()) {
        // The URL goes in by standard input, as any user of the host can read a command line.
        return {.command = {"curl", "--disable", "--silent", "--globoff", "--proto", "=http,https", "--output",
                            "/dev/null", "--write-out", "HTTP %{http_code}%{onerror}: %{errormsg}", "--fail",
                            "--header", "Content-Type: application/json", "--header", "Expect:", "--config", "-"},
                .input = curl_option("url", action.webhook) + curl_option("data-raw", json)};
    }
    const Alarm& alarm = news.alarm;
    return {.command = action.command,
            .directory = action.directory,
            .environment = {fmt::format("DAQ_ALARM_EVENT={}", event_of(alarm)), "DAQ_ALARM_MODULE=" + alarm.module,
                            "DAQ_ALARM_NAME=" + alarm.name, "DAQ_ALARM_TEXT=" + alarm.text, "DAQ_SYSTEM=" + news.system,
                            fmt::format("DAQ_RUN={}", news.run), "DAQ_RUN_FOLDER=" + news.folder.string()},
            .input = json + '\n'};
}

/// Empty if it has gone well.
std::string failure_of(const AlarmAction& action, const ChildProcess& process) {
    const std::string words = process.last_words();
    if (!action.command.empty()) {
        return process.failure().empty() || words.empty() ? process.failure() : process.failure() + ": " + words;
    }
    // A redirection is not followed, so it has delivered nothing.
    if (process.failure().empty() && words.starts_with("HTTP 2")) {
        return {};
    }
    constexpr std::string_view no_answer = "HTTP 000: ";
    return words.empty() ? "curl: " + process.failure()
                         : action.without_secrets(words.substr(words.starts_with(no_answer) ? no_answer.size() : 0));
}

void log_outcome(const AlarmAction& action, const AlarmActions::News& news, const std::string& failure) {
    const auto subject = fmt::format(R"(action "{}" for "{}" of {} ({}))", action.name, news.alarm.name,
                                     news.alarm.module, event_of(news.alarm));
    log_alarm(news.folder, failure.empty() ? Log::Level::info : Log::Level::error,
              failure.empty() ? subject + " is done" : subject + " failed: " + failure);
}

}  // namespace

void log_alarm(const std::filesystem::path& run_folder, Log::Level level, std::string_view line) noexcept {
    try {
        Log{"alarms", run_folder / "logs/alarms.log"}.write(level, line);
    } catch (const std::exception&) {
        (void)std::fprintf(stderr, "daqling: %.*s\n", static_cast<int>(line.size()), line.data());
    }
}

void AlarmActions::post(const AlarmAction& action, const News& news) {
    const std::scoped_lock lock{mutex_};
    inbox_.push_back({action, news});
    if (!thread_.joinable()) {
        finishing_since_.reset();
        thread_ = std::thread{&AlarmActions::work, this};
    }
    posted_.notify_one();
}

void AlarmActions::finish() {
    std::unique_lock lock{mutex_};
    finishing_since_ = Clock::now();
    std::thread thread = std::move(thread_);
    posted_.notify_one();
    lock.unlock();
    if (thread.joinable()) {
        thread.join();
    }
}

void AlarmActions::work() noexcept {
    std::list<Delivery> deliveries;
    std::unique_lock lock{mutex_};
    while (true) {
        if (deliveries.empty()) {
            posted_.wait(lock, [this] { return !inbox_.empty() || finishing_since_; });
        }
        deliveries.splice(deliveries.end(), inbox_);
        if (deliveries.empty()) {
            return;
        }
        const auto finishing_for = finishing_since_ ? std::optional{Clock::now() - *finishing_since_} : std::nullopt;
        lock.unlock();
        tend(deliveries, finishing_for);
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
        lock.lock();
    }
}

void AlarmActions::tend(std::list<Delivery>& deliveries, std::optional<Duration> finishing_for) {
    std::map<std::string, std::size_t> under_way;
    std::map<std::string, std::size_t> waiting;
    std::set<std::tuple<std::string, std::string, std::string>> subjects;
    for (const Delivery& each : deliveries) {
        under_way[each.action.name] += each.process ? 1 : 0;
    }
    deliveries.remove_if([&](Delivery& each) {
        const std::string& action = each.action.name;
        const bool is_first = subjects.emplace(action, each.news.alarm.module, each.news.alarm.name).second;
        if (each.process) {
            return advance(each);
        }
        if (finishing_for > each.action.timeout && !is_first) {
            log_outcome(each.action, each.news, "the system ended before its turn came");
            return true;
        }
        // At the end nothing waits for a place, as the alarm that has ended the run is among the last.
        if (is_first && (finishing_for || under_way[action] < most_under_way)) {
            ++under_way[action];
            return advance(each);
        }
        if (++waiting[action] > most_waiting && !is_first) {
            log_outcome(each.action, each.news, "too many are waiting for it");
            return true;
        }
        return false;
    });
}

bool AlarmActions::advance(Delivery& delivery) {
    const auto& [action, news, process, deadline] = delivery;
    try {
        if (!process) {
            delivery.process = std::make_unique<ChildProcess>(process_for(action, news));
            delivery.deadline = Clock::now() + action.timeout;
        }
        if (process->poll()) {
            log_outcome(action, news, failure_of(action, *process));
        } else if (Clock::now() > deadline) {
            log_outcome(action, news, fmt::format("it took more than {:g} s", to_seconds(action.timeout)));
        } else {
            return false;
        }
    } catch (const std::exception& error) {
        log_outcome(action, news, error.what());
    }
    return true;
}

}  // namespace daqling
