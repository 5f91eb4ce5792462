#include "daqling_core/control/client_channel.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/text_file.hpp"
#include "daqling_core/control/wall_clock.hpp"
#include "daqling_core/link/zeromq.hpp"
#include "daqling_core/node/workspace.hpp"

namespace daqling {
namespace {

constexpr std::int64_t max_request_bytes = 1 << 20;
constexpr std::size_t most_requests_at_once = 256;
constexpr std::chrono::milliseconds time_between_signs_of_life{50};
constexpr std::string_view address_file = "system.json";

std::string client_endpoint(const std::filesystem::path& workspace) {
    return "ipc://" + (workspace / "clients.sock").string();
}

Value refusal(std::string_view message, bool is_wrong) {
    return Value::object({{"error", std::string{message}}, {"is_wrong", is_wrong}});
}

bool has_controller(const SystemAddress& system) {
    return std::ranges::count(Workspace::list(system.workspace.parent_path()), system.workspace) > 0;
}

}  // namespace

ClientServer::ClientServer(const std::filesystem::path& workspace, const std::string& name, Handler handler)
    : handler_{std::move(handler)},
      context_{std::make_unique<zmq::context_t>()},
      socket_{std::make_unique<zmq::socket_t>(*context_, zmq::socket_type::router)},
      wake_up_{File::adopt(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "an event")} {
    socket_->set(zmq::sockopt::maxmsgsize, max_request_bytes);
    socket_->set(zmq::sockopt::linger, 2000);
    socket_->bind(client_endpoint(workspace));
    replace_file(workspace / address_file, Value::object({{"name", name}, {"pid", ::getpid()}}).dump());
    thread_ = std::jthread{[this](const std::stop_token& token) { serve(token); }};
}

ClientServer::~ClientServer() {
    thread_.request_stop();
    wake();
}

void ClientServer::wake() const { (void)::eventfd_write(wake_up_.descriptor(), 1); }

void ClientServer::serve(const std::stop_token& token) noexcept {
    try {
        auto next_sign = Clock::now();
        while (!token.stop_requested() || !requests_.empty()) {
            std::array items{zmq::pollitem_t{nullptr, wake_up_.descriptor(), ZMQ_POLLIN, 0},
                             zmq::pollitem_t{socket_->handle(), 0, ZMQ_POLLIN, 0}};
            const auto timeout = requests_.empty() ? std::chrono::milliseconds{-1} : time_between_signs_of_life;
            despite_signals([&] { return zmq::poll(items.data(), token.stop_requested() ? 1 : 2, timeout); });
            eventfd_t wakes = 0;
            (void)::eventfd_read(wake_up_.descriptor(), &wakes);
            const bool sign_is_due = Clock::now() >= next_sign;
            next_sign = sign_is_due ? Clock::now() + time_between_signs_of_life : next_sign;
            requests_.remove_if([&](Request& request) {
                const bool is_done = request.answer.wait_for(Duration{}) == std::future_status::ready;
                if (is_done || sign_is_due) {
                    tell(request.client, is_done ? request.answer.get() : "");
                }
                return is_done;
            });
            if (items[1].revents != 0) {
                take_request();
            }
        }
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "daqling: the system takes no more requests: %s\n", error.what());
    }
}

void ClientServer::take_request() {
    zmq::message_t part;
    if (!despite_signals([&] { return socket_->recv(part, zmq::recv_flags::dontwait); })) {
        return;
    }
    std::string client = part.to_string();
    // Only the last part of a message counts.
    while (part.more() && despite_signals([&] { return socket_->recv(part); })) {
    }
    if (requests_.size() == most_requests_at_once) {
        tell(client, refusal("the system is at work on too many requests. Try again", false).dump());
        return;
    }
    std::packaged_task<std::string()> task{[this, text = part.to_string()] { return answer(text).dump(); }};
    auto result = task.get_future();
    std::jthread worker{[this, work = std::move(task)]() mutable {
        work();
        wake();
    }};
    requests_.push_back({std::move(client), std::move(result), std::move(worker)});
}

void ClientServer::tell(const std::string& client, const std::string& text) {
    // A router never waits: it drops what its client does not take.
    despite_signals([&] { return socket_->send(zmq::buffer(client), zmq::send_flags::sndmore); });
    despite_signals([&] { return socket_->send(zmq::buffer(text), zmq::send_flags::none); });
}

Value ClientServer::answer(std::string text) const {
    try {
        const Value request = parse_json(std::move(text));
        // Its client has told the user that nothing came of it.
        if (request.at("deadline").as_number() < wall_seconds()) {
            throw Error{"the request came too late"};
        }
        return Value::object({{"answer", handler_(request)}});
    } catch (const ConfigError& error) {
        return refusal(error.what(), true);
    } catch (const Invalid& error) {
        return refusal(error.what(), true);
    } catch (const std::exception& error) {
        return refusal(error.what(), false);
    }
}

std::vector<SystemAddress> find_systems(const std::filesystem::path& shared_memory) {
    std::vector<SystemAddress> systems;
    for (const auto& workspace : Workspace::list(shared_memory)) {
        try {
            const Value address = parse_json(read_text_file(workspace / address_file));
            systems.push_back({address.at("name").as_text(), address.at("pid").as_integer<int>(), workspace});
        } catch (const Error&) {
            continue;  // It takes no requests, or is just coming or going.
        }
    }
    std::ranges::sort(systems, {}, [](const SystemAddress& system) { return std::tie(system.name, system.pid); });
    return systems;
}

Value ask_system(const SystemAddress& system, Value request, Duration timeout,
                 const std::function<void()>& while_waiting) {
    request.set("deadline", wall_seconds() + to_seconds(timeout));
    const std::string text = request.dump();
    if (std::ssize(text) > max_request_bytes) {
        throw ConfigError{fmt::format("a request may have {} bytes, and this has {}", max_request_bytes, text.size())};
    }
    zmq::context_t context;
    zmq::socket_t socket{context, zmq::socket_type::dealer};
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::rcvtimeo, 100);
    socket.connect(client_endpoint(system.workspace));
    despite_signals([&] { return socket.send(zmq::buffer(text), zmq::send_flags::dontwait); });

    auto deadline = Clock::now() + timeout;
    bool is_gone = false;
    zmq::message_t message;
    while (message.empty()) {
        if (while_waiting) {
            while_waiting();
        }
        if (despite_signals([&] { return socket.recv(message); })) {
            deadline = Clock::now() + timeout;
            continue;
        }
        if (is_gone) {
            throw Error{R"(the system "{}" ended before it answered)", system.name};
        }
        // Its last words may be on their way, so there is one more look for them.
        is_gone = !has_controller(system);
        if (!is_gone && Clock::now() > deadline) {
            throw Error{R"(the system "{}" did not answer in {:.3g} s. Is its process {} suspended?)", system.name,
                        to_seconds(timeout), system.pid};
        }
    }
    const Value reply = parse_json(message.to_string());
    if (const Value* error = reply.find("error")) {
        if (reply.at("is_wrong").as_bool()) {
            throw ConfigError{error->as_text()};
        }
        throw Error{"{}", error->as_text()};
    }
    return reply.at("answer");
}

}  // namespace daqling
