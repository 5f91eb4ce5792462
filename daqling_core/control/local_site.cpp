#include "daqling_core/control/local_site.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/units.hpp"
#include "daqling_core/link/zeromq.hpp"

namespace daqling {

void require_shared_memory(const Plan& plan, const std::filesystem::path& folder) {
    const std::uint64_t needed = plan.shared_bytes();
    const auto space = std::filesystem::space(folder);
    // A tmpfs without a limit reports no size at all.
    if (needed <= space.available || space.capacity == 0) {
        return;
    }
    const auto& largest = *std::ranges::max_element(plan.modules, {}, [](const auto& m) { return m.spec.ring_bytes; });
    throw Error{"{0}: ring needs {1}, and the whole system {2} ({3} bytes), but {4} has {5} ({6} bytes) free. {7} {4}.",
                largest.spec.name,
                Size{largest.spec.ring_bytes}.text(),
                Size{needed}.text(),
                needed,
                folder.string(),
                Size{space.available}.text(),
                space.available,
                largest.ring_advice.empty() ? "Enlarge" : largest.ring_advice + ", or enlarge"};
}

LocalPost::LocalPost(const Workspace& workspace, std::size_t nodes, bool are_threads)
    : workspace_{workspace},
      endpoint_{are_threads ? "inproc://control" : "ipc://" + (workspace.folder() / "control.sock").string()},
      context_{std::make_unique<zmq::context_t>(1, static_cast<int>(nodes) + 16)},
      socket_{std::make_unique<zmq::socket_t>(*context_, zmq::socket_type::router)} {
    socket_->set(zmq::sockopt::linger, 200);
    socket_->set(zmq::sockopt::router_handover, true);  // A successor has its predecessor's address.
    socket_->bind(endpoint_);
}

LocalPost::~LocalPost() = default;

void LocalPost::send(std::size_t node, Value body) {
    const std::string address = std::to_string(node);
    const std::string text = body.dump();
    despite_signals([&] { return socket_->send(zmq::buffer(address), zmq::send_flags::sndmore); });
    despite_signals([&] { return socket_->send(zmq::buffer(text), zmq::send_flags::none); });
}

std::optional<Letter> LocalPost::receive(Duration timeout) {
    socket_->set(zmq::sockopt::rcvtimeo,
                 static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count()));
    zmq::message_t address;
    zmq::message_t text;
    while (despite_signals([&] { return socket_->recv(address); }) &&
           despite_signals([&] { return socket_->recv(text); })) {
        // What a node had sent when its successor took its address comes from one that ZeroMQ has made up.
        if (!address.to_string_view().starts_with('\0')) {
            return Letter{std::stoul(address.to_string()), parse_json(text.to_string())};
        }
    }
    return std::nullopt;
}

bool LocalPost::is_alive(std::size_t node, int pid) const {
    // A successor takes the lock before its hello comes, but only after its predecessor has been reaped.
    return workspace_.node_alive(static_cast<std::uint32_t>(node)) && (::kill(pid, 0) == 0 || errno != ESRCH);
}

bool LocalPost::kill(std::size_t node, int pid) {
    return pid > 0 && pid != ::getpid() && is_alive(node, pid) && ::kill(pid, SIGKILL) == 0;
}

LocalGauges::LocalGauges(const Plan& plan, const Workspace& workspace) {
    std::map<std::string, std::size_t> in_line;
    for (const auto& module : plan.modules) {
        const ModuleSpec& spec = module.spec;
        if (spec.is_in_line()) {
            ++in_line[spec.inputs.front().from];
        }
        names_.push_back(spec.name);
        statuses_.push_back(Status::open(workspace.status(spec.name), spec));
        rings_.push_back(spec.output ? Ring::open(workspace.ring(spec.name)) : nullptr);
    }
    // A tap finds this beside the ring.
    for (const auto& module : plan.modules) {
        if (const ModuleSpec& spec = module.spec; spec.output) {
            const std::size_t around = in_line[spec.name];
            Value stream = spec.output->write();
            stream.add("bypasses_ring", around > 0 && around == spec.readers.size() + spec.samplers.size());
            replace_file(workspace.ring(spec.name).replace_extension("stream"), stream.dump());
        }
    }
}

RingLevels LocalGauges::levels(std::size_t module) const {
    RingLevels levels;
    if (const auto& ring = rings_[module]) {
        levels.path = ring->file().path();
        const Position head = ring->shared().head;
        for (std::uint32_t cursor = 0; cursor < ring->cursors(); ++cursor) {
            levels.unreleased.push_back(saturating_subtract(head, ring->cursor(cursor)));
        }
    }
    return levels;
}

Value LocalGauges::plots() {
    Value all = Value::object();
    for (std::size_t module = 0; module < statuses_.size(); ++module) {
        Value own = Value::object();
        for (const auto& plot : statuses_[module]->plots()) {
            own.add(plot.name, Value::object({{"x_label", plot.x_label},
                                              {"y_label", plot.y_label},
                                              {"x", Value::list_of(plot.x)},
                                              {"y", Value::list_of(plot.y)}}));
        }
        if (!own.as_object().empty()) {
            all.add(names_[module], std::move(own));
        }
    }
    return all;
}

}  // namespace daqling
