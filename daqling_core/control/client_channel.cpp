#include "daqling_core/control/client_channel.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/text_file.hpp"
#include "daqling_core/node/workspace.hpp"
#include "daqling_core/node/zeromq.hpp"

namespace daqling {
namespace {

constexpr std::int64_t max_request_bytes = 1 << 20;
constexpr std::string_view address_file = "system.json";

std::string client_endpoint(const std::filesystem::path& workspace) {
    return "ipc://" + (workspace / "clients.sock").string();
}

double seconds_since_1970() { return to_seconds(std::chrono::system_clock::now().time_since_epoch()); }

}  // namespace

ClientServer::ClientServer(const std::filesystem::path& workspace, const std::string& name, Handler handler)
    : handler_{std::move(handler)},
      context_{std::make_unique<zmq::context_t>()},
      socket_{std::make_unique<zmq::socket_t>(*context_, zmq::socket_type::rep)} {
    socket_->set(zmq::sockopt::maxmsgsize, max_request_bytes);
    socket_->set(zmq::sockopt::linger, 200);
    socket_->bind(client_endpoint(workspace));
    replace_file(workspace / address_file, Value::object({{"name", name}, {"pid", ::getpid()}}).dump());
    thread_ = std::thread{&ClientServer::serve, this};
}

ClientServer::~ClientServer() {
    context_->shutdown();
    thread_.join();
}

void ClientServer::serve() noexcept {
    try {
        while (true) {
            // Only the last part of a message counts. The socket drops an answer that its client does not take.
            zmq::message_t part;
            if (despite_signals([&] { return socket_->recv(part); }) && !part.more()) {
                const std::string text = answer(part.to_string()).dump();
                despite_signals([&] { return socket_->send(zmq::buffer(text), zmq::send_flags::dontwait); });
            }
        }
    } catch (const std::exception& error) {
        const auto* of_zeromq = dynamic_cast<const zmq::error_t*>(&error);
        if (of_zeromq == nullptr || of_zeromq->num() != ETERM) {
            (void)std::fprintf(stderr, "daqling: the system takes no more requests: %s\n", error.what());
        }
    }
}

Value ClientServer::answer(std::string text) const {
    const auto failure = [](const std::exception& error, bool is_wrong) {
        return Value::object({{"error", error.what()}, {"is_wrong", is_wrong}});
    };
    try {
        const Value request = parse_json(std::move(text));
        // Its client has told the user that nothing came of it.
        if (request.at("deadline").as_number() < seconds_since_1970()) {
            throw Error{"the request came too late"};
        }
        return Value::object({{"answer", handler_(request)}});
    } catch (const ConfigError& error) {
        return failure(error, true);
    } catch (const Invalid& error) {
        return failure(error, true);
    } catch (const std::exception& error) {
        return failure(error, false);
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

Value ask_system(const SystemAddress& system, Value request, Duration timeout) {
    request.set("deadline", seconds_since_1970() + to_seconds(timeout));
    const std::string text = request.dump();
    if (std::ssize(text) > max_request_bytes) {
        throw ConfigError{fmt::format("a request may have {} bytes, and this has {}", max_request_bytes, text.size())};
    }
    zmq::context_t context;
    zmq::socket_t socket{context, zmq::socket_type::req};
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::rcvtimeo, 100);
    socket.connect(client_endpoint(system.workspace));
    despite_signals([&] { return socket.send(zmq::buffer(text), zmq::send_flags::dontwait); });

    const auto deadline = Clock::now() + timeout;
    zmq::message_t message;
    while (!despite_signals([&] { return socket.recv(message); })) {
        if (!exists(system.workspace)) {
            throw Error{R"(the system "{}" ended before it answered)", system.name};
        }
        if (Clock::now() > deadline) {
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
