#include "daqling_core/module/hatch_modules.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// A module that waits at its hatch hears no order, so it does that for only this long at a time.
constexpr Duration longest_wait_at_a_hatch = std::chrono::milliseconds{20};
constexpr std::uint16_t stamp_has_sequence = 1;
constexpr std::uint16_t stamp_has_timestamp = 2;

class OpenHatch {
public:
    OpenHatch(Hatches& hatches, const Context& context) : hatch_{hatches.of(context.name())} { hatch_->open(); }
    OpenHatch(const OpenHatch&) = delete;
    OpenHatch& operator=(const OpenHatch&) = delete;
    ~OpenHatch() { hatch_->close(); }

    Hatch* operator->() const { return hatch_.get(); }

private:
    std::shared_ptr<Hatch> hatch_;
};

class InletModule : public FragmentSource {
public:
    struct Settings {
        SourceList sources{{0}};
        std::optional<PacketFormat> format;
        Size max_size{64U << 10U};
    };

    static void describe(Description<Settings>& module) {
        module.summary("Takes fragments from the application that embeds the system.");
        module.setting("sources", &Settings::sources, "The ids that are pushed.");
        module.setting("format", &Settings::format,
                       "Of the payloads. A source, sequence or time that it declares is read from them.");
        module.setting("max_size", &Settings::max_size, "Of a payload, unless the format has a fixed size.")
            .at_most(max_payload_bytes);
    }

    static void plan(const Settings& settings, Planner& planner) {
        FragmentStream{settings.sources.ids, static_cast<std::uint32_t>(settings.max_size.bytes),
                       settings.format.value_or(PacketFormat{})}
            .plan(planner);
        planner.set_finite();
    }

    InletModule(const Settings& /*settings*/, Context& context, const std::shared_ptr<Hatches>& hatches)
        : FragmentSource{context}, hatch_{*hatches, context} {}
    InletModule(const InletModule&) = delete;
    InletModule& operator=(const InletModule&) = delete;
    /// What a failed run has left must not pass for the next one's.
    ~InletModule() override {
        hatch_->close();
        hatch_->take(batch_, {});
    }

    Progress generate() override {
        return pass_on(longest_wait_at_a_hatch) == Hatch::Outcome::closed ? Progress::done() : Progress::busy();
    }

    void finish() override {
        hatch_->close();
        pass_on({});
    }

private:
    Hatch::Outcome pass_on(Duration timeout) {
        const auto outcome = hatch_->take(batch_, timeout);
        for (std::size_t offset = 0; offset < batch_.size();) {
            const Record& record = Record::at(&batch_[offset]);
            if (record.kind == Kind::watermark) {
                advance(record.timestamp);
            } else {
                write({record.source, record.has(stamp_has_sequence) ? std::optional{record.sequence} : std::nullopt,
                       record.has(stamp_has_timestamp) ? std::optional{record.timestamp} : std::nullopt},
                      record.payload());
            }
            offset += record.bytes().size();
        }
        return outcome;
    }

    OpenHatch hatch_;
    std::vector<std::byte> batch_;
};

class OutletModule : public Module {
public:
    static constexpr bool has_output = false;

    struct Settings {};

    static void describe(Description<Settings>& module) {
        module.summary("Hands its input to the application that embeds the system.");
        module.accepts({Content::fragments, Content::hits, Content::decisions, Content::events, Content::histograms});
    }

    static void plan(const Settings& /*settings*/, Planner& planner) {
        planner.forbid_replicas("the application takes from one");
    }

    OutletModule(const Settings& /*settings*/, Context& context, const std::shared_ptr<Hatches>& hatches)
        : hatch_{hatches->of(context.name())} {
        hatch_->set_limited(true);
    }

    Progress step(Context& context) override {
        // The application may be waiting for the end of the run, and take the rest only then.
        if (context.stopping()) {
            hatch_->set_limited(false);
        }
        for (auto& input : context.inputs()) {
            while (const Record* record = input.peek()) {
                if (!context.is_next(input, *record)) {
                    break;
                }
                if (record->kind != Kind::watermark &&
                    hatch_->put(*record, record->payload(), longest_wait_at_a_hatch) != Hatch::Outcome::done) {
                    return Progress::idle(Duration{});
                }
                input.pop(*record);
            }
        }
        return std::ranges::all_of(context.inputs(), &Input::ended) ? Progress::done() : Progress::idle();
    }

private:
    std::shared_ptr<Hatch> hatch_;
};

}  // namespace

void add_hatch_modules(Registry& registry, const std::shared_ptr<Hatches>& hatches) {
    for (ModuleType type :
         {make_module_type<InletModule>("inlet", hatches), make_module_type<OutletModule>("outlet", hatches)}) {
        if (!hatches) {
            type.acquire = [name = type.name](const std::any&) -> std::any {
                throw Error{"an {} works only in an application that embeds the system, with `System`", name};
            };
        }
        registry.add(std::move(type));
    }
}

Header header_for_inlet(SourceId source, const Stamp& stamp) {
    return {.flags = static_cast<std::uint16_t>((stamp.sequence ? stamp_has_sequence : 0U) |
                                                (stamp.timestamp ? stamp_has_timestamp : 0U)),
            .source = source,
            .sequence = stamp.sequence.value_or(0),
            .timestamp = stamp.timestamp.value_or(0)};
}

}  // namespace daqling
