#include "daqling_core/module/module.hpp"
#include "modules/publisher/broadcast.hpp"
#include "modules/publisher/message_text.hpp"

namespace daqling {
namespace {

/// Sends each record of its inputs as a message to whoever has subscribed to its topic.
class Publisher : public Module {
public:
    using Settings = PublisherSettings;
    using Resource = Broadcast;

    static constexpr bool has_output = false;

    static void describe(Description<Settings>& module) {
        module.summary("Sends the records of its inputs on a ZeroMQ PUB socket, and never waits for a subscriber.");
        module.accepts({Content::fragments, Content::hits, Content::decisions, Content::events, Content::histograms});
        module.setting("address", &Settings::address,
                       R"(This host's address to listen on, or "0.0.0.0" or "::" for all.)");
        module.setting("port", &Settings::port, "The TCP port that subscribers connect to.").required().at_least(1);
        module.setting("queue", &Settings::queue, "A subscriber that is this many messages behind misses some.")
            .at_least(1)
            .at_most(1e6);
        module
            .setting("memory", &Settings::memory,
                     "The most that the payloads in all queues may take. Beyond it, every subscriber misses messages.")
            .at_least(1);
    }

    static void plan(const Settings& /*settings*/, Planner& planner) {
        planner.forbid_replicas("they would need the same port");
    }

    Publisher(const Settings& /*settings*/, Context& context)
        : broadcast_{context.resource<Resource>()},
          run_{context.run().number},
          lanes_(context.inputs().size()),
          published_{context.counter("published")},
          unwanted_{context.counter("unwanted")},
          unsent_{context.counter("unsent", Effect::none,
                                  R"(messages were not sent, as slow subscribers had taken all of its "memory")")},
          overflows_{context.counter("overflows", Effect::none,
                                     R"(overflows of a subscriber's "queue", at which it missed messages)")} {
        Value streams = Value::object();
        for (const auto& input : context.inputs()) {
            const Stream& stream = input.stream();
            streams.set(input.name(), Value::object({{"content", name_of(stream.content)},
                                                     {"clock_hz", stream.clock_hz},
                                                     {"sources", Value::list_of(input.sources())}}));
        }
        broadcast_.begin_run(run_, std::move(streams));
    }

    Progress step(Context& context) override {
        const auto inputs = context.inputs();
        for (std::size_t index = 0; index < inputs.size(); ++index) {
            Input& input = inputs[index];
            while (const Record* record = input.peek()) {
                if (!context.is_next(input, *record)) {
                    break;
                }
                if (record->kind != Kind::watermark && record->kind != Kind::absence) {
                    take(*record, input, lanes_[index]);
                }
                input.pop(*record);
            }
        }
        if (!std::ranges::all_of(inputs, &Input::ended)) {
            return Progress::idle();
        }
        broadcast_.end_run();
        return Progress::done();
    }

private:
    /// What is kept for one input.
    struct Lane {
        std::optional<OpenEvent> event;
        /// By kind, source, and whether it is in an event.
        std::map<std::tuple<Kind, SourceId, bool>, Broadcast::Topic*> topics;
    };

    void take(const Record& record, const Input& input, Lane& lane) {
        if (record.kind == Kind::event_open) {
            lane.event = {.number = record.sequence};
        } else if (lane.event && record.is_data()) {
            ++lane.event->records;
        }
        const bool in_event = lane.event.has_value();
        auto*& topic = lane.topics[{record.kind, has_source_in_topic(record.kind) ? record.source : 0, in_event}];
        if (topic == nullptr) {
            topic = &broadcast_.topic(topic_of(record, input.name(), in_event));
        }
        publish(record, *topic, lane.event);
        if (record.kind == Kind::event_close) {
            lane.event.reset();
        }
    }

    void publish(const Record& record, Broadcast::Topic& topic, const std::optional<OpenEvent>& event) {
        if (broadcast_.is_wanted(topic)) {
            write_header(header_, record, run_, topic.messages, event);
            const auto outcome = broadcast_.send(topic, header_, published_payload(record));
            ++(outcome == Broadcast::Outcome::no_memory ? unsent_ : published_);
            overflows_ += outcome == Broadcast::Outcome::overflowed ? 1 : 0;
        } else {
            ++unwanted_;
        }
        ++topic.messages;
    }

    Broadcast& broadcast_;
    std::uint64_t run_;
    std::vector<Lane> lanes_;
    std::string header_;
    Counter published_;
    Counter unwanted_;
    Counter unsent_;
    Counter overflows_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Publisher, "publisher")
