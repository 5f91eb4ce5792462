#include "daqling_core/link/link_ends.hpp"

#include "daqling_core/config/units.hpp"
#include "daqling_core/link/link_receiver.hpp"
#include "daqling_core/link/link_sender.hpp"

namespace daqling {
namespace {

/// ZeroMQ encrypts on these, so a large host gets several.
int count_io_threads() { return static_cast<int>(std::clamp(std::thread::hardware_concurrency() / 4, 1U, 8U)); }

/// ZeroMQ allocates each batch that it receives, and glibc would give that memory back to the kernel after every few.
/// Once it has seen a large block freed, it keeps twice as much.
void have_malloc_keep_batches() {
    void* volatile block = ::operator new(std::size_t{24} << 20U);
    ::operator delete(block);
}

SocketTerms terms_of(const LinkSettings& settings) { return {settings.encrypts, LinkEnd::batch_bytes}; }

}  // namespace

LinkTerms LinkTerms::read(const Value& value) {
    return {Keys::read(value.at("keys").as_text()), value.at("address").as_text(), PortRange::read(value.at("ports")),
            read_duration(value.at("patience"))};
}

Value LinkTerms::write() const {
    return Value::object(
        {{"keys", keys.text()}, {"address", address}, {"ports", ports.write()}, {"patience", to_seconds(patience)}});
}

struct LinkEnds::State {
    explicit State(LinkTerms given) : terms{std::move(given)}, exchange{terms.keys, count_io_threads()} {}

    LinkTerms terms;
    Exchange exchange;
    std::map<std::string, std::shared_ptr<Throttle>> throttles;  ///< By far host.
    std::map<std::string, std::unique_ptr<LinkRig>> rigs;
    std::deque<ModuleType> types;
};

LinkEnds::LinkEnds(LinkTerms terms) : state_{std::make_unique<State>(std::move(terms))} { have_malloc_keep_batches(); }

LinkEnds::~LinkEnds() = default;

const ModuleType& LinkEnds::add(const ModuleSpec& spec) {
    const LinkTerms& terms = state_->terms;
    auto& owned = state_->rigs[spec.name];
    owned = std::make_unique<LinkRig>(LinkSettings::read(spec.findings), state_->exchange, terms.patience);
    LinkRig& rig = *owned;
    if (rig.settings.listens) {
        rig.peer = state_->exchange.listen(terms.address, terms.ports, terms_of(rig.settings));
    }
    const bool sends = spec.type == link_sender_type;
    if (const auto rate = rig.settings.bytes_per_second; rate && sends) {
        rig.throttle =
            state_->throttles.try_emplace(rig.settings.far_host, std::make_shared<Throttle>(*rate)).first->second;
    }
    ModuleType& type = state_->types.emplace_back();
    type.name = spec.type;
    type.create = [&rig, sends](const std::any& /*settings*/, Context& context) -> std::unique_ptr<Module> {
        if (sends) {
            return std::make_unique<LinkSender>(rig, context);
        }
        return std::make_unique<LinkReceiver>(rig, context);
    };
    return type;
}

Value LinkEnds::endpoints() const {
    Value all = Value::object();
    for (const auto& [name, rig] : state_->rigs) {
        if (rig->settings.listens) {
            all.add(name, rig->peer.endpoint);
        }
    }
    return all;
}

void LinkEnds::connect(const Value& endpoints) {
    for (const auto& [name, rig] : state_->rigs) {
        if (!rig->settings.listens) {
            rig->peer =
                state_->exchange.connect(endpoints.at(rig->settings.far_end).as_text(), terms_of(rig->settings));
        }
    }
}

void LinkEnds::begin_run() {
    for (const auto& [name, rig] : state_->rigs) {
        rig->is_severed = false;
    }
}

void LinkEnds::wind_up() {
    for (const auto& [name, rig] : state_->rigs) {
        rig->is_on_its_own = true;
    }
}

void LinkEnds::sever(const std::string& name) { state_->rigs.at(name)->is_severed = true; }

}  // namespace daqling
