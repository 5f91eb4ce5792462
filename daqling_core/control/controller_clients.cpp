// The part of `Controller` that serves other processes, and passes commands on to modules.

#include <fmt/format.h>

#include <algorithm>

#include "daqling_core/control/controller.hpp"
#include "daqling_core/topology/overrides.hpp"

namespace daqling {
namespace {

/// A node answers `send` within a second. While the controller waits for a frozen one, it cannot watch over the run.
constexpr Duration longest_wait_for_an_answer = std::chrono::seconds{5};

}  // namespace

std::vector<const PlannedModule*> Controller::modules_called(const std::string& name) const {
    std::vector<const PlannedModule*> found;
    std::vector<std::string> names;
    for (const auto& module : plan_.modules) {
        if (module.spec.is_link_end()) {
            continue;
        }
        if (module.spec.name == name || (!name.empty() && module.replica_of == name)) {
            found.push_back(&module);
        }
        if (module.spec.replica.index == 0) {
            names.push_back(module.replica_of.empty() ? module.spec.name : module.replica_of);
        }
    }
    if (found.empty()) {
        throw ConfigError{fmt::format("there is no module {}.{}", Value{name}.brief(), suggest(name, names))};
    }
    return found;
}

const Command& Controller::command_of(const std::string& module, const std::string& command) const {
    const ModuleType& type = plan_.registry->at(modules_called(module).front()->spec.type);
    try {
        return type.command(command);
    } catch (const Error& error) {
        throw ConfigError{error.what()};
    }
}

std::string Controller::send(const std::string& module, const std::string& command, const Value& arguments) {
    const std::scoped_lock lock{mutex_};
    const Command& declared = command_of(module, command);
    const Value request = Value::object({{"modules", Value::list()},
                                         {"name", command},
                                         {"arguments", declared.write_settings(declared.read_arguments(arguments))}});
    if (!run_) {
        throw Error{"{} takes commands only during a run", module};
    }
    post_status();
    const auto targets = modules_called(module);
    std::map<std::size_t, Value> requests;
    for (const auto* target : targets) {
        requests.try_emplace(target->process, request).first->second.find("modules")->push(target->spec.name);
    }
    Value::List answers;
    auto faults =
        links().ask("send", std::move(requests), std::min(options_.patience, longest_wait_for_an_answer), &answers);
    std::vector<std::string> lines;
    for (const auto* target : targets) {
        const std::string& name = target->spec.name;
        const auto answer =
            std::ranges::find_if(answers, [&](const Value& each) { return each.at("module").is(name); });
        if (answer == answers.end()) {
            continue;
        }
        if (const Value* refusal = answer->find("refusal")) {
            faults.push_back(refusal->as_text());
        } else {
            lines.push_back((targets.size() > 1 ? name + ": " : "") + answer->at("text").as_text());
        }
    }
    if (!faults.empty()) {
        // The user must know which replicas have done it.
        faults.insert(faults.end(), lines.begin(), lines.end());
    }
    throw_if_any(faults);
    return fmt::format("{}", fmt::join(lines, "\n"));
}

void Controller::serve_clients(std::function<std::optional<Value>(const Value&)> handler) {
    auto answer = [this, first = std::move(handler)](const Value& request) {
        auto given = first ? first(request) : std::nullopt;
        return given ? std::move(*given) : serve(request);
    };
    server_ = std::make_unique<ClientServer>(workspace_.folder(), plan().name, std::move(answer));
}

Value Controller::serve(const Value& request) {
    const Value& command = request.at("command");
    if (command.is("status")) {
        return status();
    }
    if (command.is("report")) {
        return report();
    }
    if (command.is("plots")) {
        return plots();
    }
    if (command.is("plan")) {
        const Plan now = plan();
        Value description = now.describe();
        description.set("topology", now.topology);
        return description;
    }
    if (command.is("pause") || command.is("resume")) {
        command.is("pause") ? pause() : resume();
        return {};
    }
    if (command.is("send")) {
        const std::string& module = request.at("module").as_text();
        const std::string& name = request.at("name").as_text();
        const auto words = SettingType<std::vector<std::string>>::read(request.at("assignments"));
        std::unique_lock lock{mutex_};
        const auto registry = plan_.registry;  // It keeps the command alive.
        const Command& declared = command_of(module, name);
        lock.unlock();
        return send(module, name, read_assignments(words, declared, request.at("folder").as_text()));
    }
    throw ConfigError{fmt::format("there is no request {}", command.brief())};
}

}  // namespace daqling
