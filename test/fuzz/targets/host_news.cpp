// What a host's agent tells the controller, over loopback: its state, its nodes' letters, answers and pieces of logs.

#include "daqling_core/control/control_line.hpp"
#include "daqling_core/control/fleet.hpp"
#include "daqling_core/link/zeromq.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds news_of_a_host() {
    const std::string reading = ModuleReading{{.counters = {{"lost", 1}}}, {"ring", {}}}.write().dump();
    return {R"([{"state": {"alive": [7], "modules": [)" + reading + R"(], "files": [{"path": "a.daq"}]},
                 "letters": [[0, {"id": 1}]], "answers": [[1, {}]]}, "[1, 0, 3]\nwords",
                {"state": {"alive": [0], "modules": [null]}, "letters": [], "answers": [], "leaving": "a", "gone": true}])"};
}

/// A text stands for a piece of a log. Whatever comes, the controller's view keeps the shape of the plan.
void tell_controller(Tape tape) {
    static const Plan plan = plan_text(R"({"hosts": {"a": {"address": "127.0.0.1"}},
                                           "modules": {"gen": {"type": "emulator", "host": "a"}}})",
                                       registry());
    static const Keys keys = Keys::make();
    const Value messages = tape.json();
    if (messages.as_list().size() > Line::most_parcels) {
        return;
    }
    Exchange exchange{keys};
    PeerSocket peer = exchange.listen("127.0.0.1", {}, control_terms);
    Fleet fleet{plan, keys, {{.endpoint = peer.endpoint, .address = "127.0.0.1"}}, std::chrono::hours{1}};
    const auto folder = emptied("run");
    create_directory(folder / "logs");
    fleet.open_run({1, folder, {}});

    Line line{peer, 0, control_window};
    for (const auto& message : messages.as_list()) {
        line.post(message.is_text() ? Parcel::of(message.as_text(), log_tag) : Parcel::of(message.dump(), json_tag));
    }
    while (line.backlog() > 0) {
        std::vector<zmq::pollitem_t> socket{{peer.socket.handle(), 0, ZMQ_POLLIN, 0}};
        despite_signals([&] { return zmq::poll(socket, std::chrono::milliseconds{20}); });
        line.receive();
        line.transmit();
    }
    require(fleet.snapshot(0).inputs.empty() && fleet.levels(0).unreleased.empty());
    while (const auto letter = fleet.receive({})) {
        require(letter->node == 0);
    }
    surely([&] { return parse_json(fleet.describe_hosts().dump()); });
}

const Target host_news_target{"host_news", news_of_a_host, tell_controller};

}  // namespace
}  // namespace daqling::fuzz
