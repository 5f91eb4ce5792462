#include "daqling_core/node/node.hpp"

#include <unistd.h>

#include <zmq.hpp>

#include "daqling_core/control/node_links.hpp"
#include "daqling_core/platform/installation.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

/// Has heard the hello of one node, and keeps what is sent to it.
class PostOfOneNode : public NodePost {
public:
    explicit PostOfOneNode(int pid)
        : hello_{Letter{0, Value::object({{"hello", std::string{version()}}, {"pid", pid}})}} {}

    void send(std::size_t /*node*/, Value body) override { sent.push_back(body.dump()); }
    std::optional<Letter> receive(Duration /*timeout*/) override { return std::exchange(hello_, std::nullopt); }
    [[nodiscard]] bool is_alive(std::size_t /*node*/, int /*pid*/) const override { return true; }
    bool kill(std::size_t /*node*/, int /*pid*/) override { return false; }

    std::vector<std::string> sent;

private:
    std::optional<Letter> hello_;
};

/// Whether a node of this process carries out a command that the controller has meant for the process `pid`.
bool obeys(const std::string& command, int pid) {
    PostOfOneNode post{pid};
    NodeLinks links{{"node"}, post};
    links.listen();
    links.tell(0, command);

    const TemporaryFolder folder;
    const Workspace workspace = Workspace::create(folder.path());
    zmq::context_t context{0};
    zmq::socket_t controller{context, zmq::socket_type::dealer};
    controller.bind("inproc://control");
    const Registry registry;
    int turns = 0;
    Node{workspace.folder(), 0, registry}.serve(context, "inproc://control", [&] {
        return ++turns > 1 || !controller.send(zmq::buffer(post.sent.at(0)), zmq::send_flags::none);
    });
    return turns == 1;  // Either command ends its loop.
}

}  // namespace

TEST_CASE("a restarted node passes over what was sent to its predecessor, other than the end of the system") {
    CHECK(obeys("leave", ::getpid()));
    CHECK_FALSE(obeys("leave", ::getpid() + 1));
    CHECK(obeys("shutdown", ::getpid() + 1));
}

}  // namespace daqling::test
