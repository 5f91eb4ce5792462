#include "modules/file_reader/run_player.hpp"

#include <fmt/format.h>

#include "modules/file_reader/run_survey.hpp"

namespace daqling {
namespace {

constexpr std::uint64_t most_damage_named = 10;

Stream stream_of(const Catalog& catalog, const Track& track) {
    return Stream::read(catalog.description(track.recorder).at("streams").as_list().at(track.stream));
}

/// The one that is asked for; else the only one, the reader's namesake, or the only one with fragments.
std::string pick_module(const PlaySettings& settings, const Catalog& catalog, const Planner& planner) {
    const auto all = catalog.modules();
    std::string wanted = settings.module.value_or(all.size() == 1 ? all.front() : planner.name());
    if (!catalog.tracks(wanted).empty()) {
        return wanted;
    }
    auto raw = all;
    std::erase_if(raw, [&](const std::string& name) {
        return stream_of(catalog, catalog.tracks(name).front()).content != Content::fragments;
    });
    if (all.empty()) {
        planner.refuse("path", "finds nothing recorded in {}", settings.path.string());
    }
    if (settings.module || raw.size() != 1) {
        planner.refuse("module", R"(needs as its "module" one of those recorded in {}: {})", settings.path.string(),
                       fmt::format("{}", fmt::join(all, ", ")));
    }
    return raw.front();
}

template <typename Item, typename Change>
void change_each(std::span<std::byte> payload, Change change) {
    std::ranges::for_each(std::span{reinterpret_cast<Item*>(payload.data()), payload.size() / sizeof(Item)}, change);
}

void describe_sources(const PlaySettings& settings, const Planner& planner, Stream& stream) {
    const auto known = stream.sources();
    for (const auto id : settings.sources.ids) {
        if (!std::ranges::binary_search(known, id)) {
            stream.groups.front().sources.push_back(id);
        }
    }
    const auto move = [&](SourceId& id) {
        if (id > std::numeric_limits<SourceId>::max() - settings.source_offset) {
            planner.refuse("source_offset", R"(has a "source_offset" that takes source {} past 32 bits)", id);
        }
        id += settings.source_offset;
    };
    for (auto& group : stream.groups) {
        if (!settings.sources.ids.empty()) {
            group.expected = settings.sources.ids;
        }
        std::ranges::sort(group.sources);
        std::ranges::for_each(group.sources, move);
        if (group.expected) {
            std::ranges::for_each(*group.expected, move);
        }
    }
}

}  // namespace

void RunPlayer::plan(const PlaySettings& settings, Planner& planner) {
    const Catalog catalog{settings.path};
    const std::string module = pick_module(settings, catalog, planner);
    const auto tracks = catalog.tracks(module);
    Stream stream = stream_of(catalog, tracks.front());
    if (settings.unpack && stream.content != Content::events && stream.content != Content::answers) {
        planner.refuse("unpack", R"(can "unpack" only events, and "{}" gave {})", module, name_of(stream.content));
    }
    EventUnpacker unpacker{stream};
    RunSurvey survey;
    RecordedStream records{tracks, stream, [](const Damage&) {}};
    while (const Record* record = records.next()) {
        if (!settings.unpack) {
            survey.add(*record, records.watermark());
        } else if (unpacker.admit(*record, records.watermark())) {
            survey.add(*record, unpacker.watermark(records.watermark()));
        }
    }
    if (settings.unpack) {
        stream.content = Content::fragments;
        stream.trigger.clear();
    }
    if (stream.groups.empty()) {
        stream.groups.push_back({settings.format.value_or(PacketFormat{})});
        stream.clock_hz = settings.format ? settings.format->clock_hz : stream.clock_hz;
    }
    if (std::ranges::any_of(tracks, &Track::partial) && stream.content != Content::decisions) {
        for (auto& group : stream.groups) {
            std::erase_if(group.sources, [&](SourceId id) { return !survey.sources.contains(id); });
        }
    }
    const auto known = stream.sources();
    if (!stream.learns_sources) {  // Such as those of other replicas.
        std::ranges::set_difference(survey.sources, known, std::back_inserter(stream.groups.front().sources));
        std::ranges::sort(stream.groups.front().sources);
    }
    describe_sources(settings, planner, stream);
    stream.live = false;
    stream.max_payload = std::max(survey.max_payload, largest_event_marker(stream.sources().size()));
    stream.volume = survey.finish(settings.repeat > 1);
    std::vector<SourceId> silent;
    std::ranges::set_difference(settings.sources.ids, survey.sources, std::back_inserter(silent));
    planner.set_findings(Value::object({{"module", module},
                                        {"begin", survey.time.begin},
                                        {"length", survey.length()},
                                        {"numbers", saturating_subtract(survey.numbers.end, survey.numbers.begin)},
                                        {"silent", Value::list_of(silent)}}));
    planner.set_output(std::move(stream));
    planner.set_finite();
}

RunPlayer::RunPlayer(const PlaySettings& settings, Context& context)
    : context_{context},
      settings_{settings},
      content_{context.output().stream().content},
      catalog_{settings.path},
      damaged_{context.loss_counter("damaged", "pieces of the recording are damaged or missing")} {
    context.counter("dropped");
    context.counter("malformed");
}

void RunPlayer::name_damage(const Damage& damage) {
    if (passes_ == 1 && (++damaged_).value() <= most_damage_named) {
        context_.report(Effect::loss, damage.text);
    }
}

void RunPlayer::begin_pass() {
    const auto finding = [&](std::string_view key) { return context_.findings().at(key).as_integer<std::uint64_t>(); };
    time_shift_ = passes_ * finding("length");
    number_shift_ = passes_ * finding("numbers");
    ++passes_;
    pass_end_ =
        passes_ < settings_.repeat ? saturating_add(finding("begin"), passes_ * finding("length")) : end_of_time;
    for (auto& [id, feed] : feeds_) {
        if (const auto range = std::exchange(feed.range, std::nullopt)) {
            feed.sequence_shift += range->second - range->first + 1;
        }
    }
    std::ranges::for_each(catalog_.damage(), [this](const Damage& damage) { name_damage(damage); });
    Stream recorded = context_.output().stream();
    if (settings_.unpack) {
        recorded.content = Content::events;
        unpacker_ = std::make_unique<EventUnpacker>(recorded);
    }
    for (auto& group : recorded.groups) {
        std::ranges::for_each(group.sources, [this](SourceId& id) { id -= settings_.source_offset; });
    }
    stream_ = std::make_unique<RecordedStream>(catalog_.tracks(context_.findings().at("module").as_text()), recorded,
                                               [this](const Damage& damage) { name_damage(damage); });
}

Progress RunPlayer::generate(Output& output) {
    if (!stream_) {
        for (const auto& silent : context_.findings().at("silent").as_list()) {
            const SourceId id = silent.as_integer<SourceId>() + settings_.source_offset;
            feed_of(id).ended = true;
            output.absence(id, 0, Absence::silent);
            context_.report(Effect::loss, fmt::format("source {} is expected, but the run has nothing of it", id));
        }
        begin_pass();
    }
    for (std::uint64_t bytes = 0; bytes < bytes_between_watermarks;) {
        const Record* record = stream_->next();
        if (record == nullptr) {
            if (passes_ == settings_.repeat) {
                return Progress::done();
            }
            begin_pass();
            break;
        }
        play(*record, output);
        bytes += record->bytes().size();
    }
    return Progress::busy();
}

void RunPlayer::finish(Output& output) {
    while (const Record* record = stream_ && stream_->in_event() ? stream_->next() : nullptr) {
        play(*record, output);
    }
    for (const auto& [id, feed] : feeds_) {
        if (!feed.ended && (content_ == Content::fragments || content_ == Content::hits)) {
            output.absence(id, feed.end, Absence::ended);
        }
    }
}

RunPlayer::Feed& RunPlayer::feed_of(SourceId source) {
    const auto found = feeds_.find(source);
    return (found != feeds_.end() ? found : feeds_.emplace(source, Feed{context_.add_source(source)}).first)->second;
}

void RunPlayer::play(const Record& record, Output& output) {
    if (unpacker_ && !unpacker_->admit(record, stream_->watermark())) {
        return;
    }
    if (record.kind == Kind::watermark) {
        const Ticks time = unpacker_ ? unpacker_->watermark(stream_->watermark()) : stream_->watermark();
        output.watermark(std::min(saturating_add(time, time_shift_), pass_end_));
        return;
    }
    Header header = record;
    header.timestamp += time_shift_;
    if (record.kind == Kind::absence) {
        const auto reason = record.as<Absence>();
        const SourceId source = record.source + settings_.source_offset;
        if (reason != Absence::ended || passes_ == settings_.repeat) {
            feed_of(source).ended = true;
            output.absence(source, header.timestamp, reason);
        } else if (std::ranges::any_of(output.stream().groups,
                                       [](const auto& group) { return group.format.span > 0; })) {
            output.absence(source, header.timestamp, Absence::resync);  // Spans may leave a hole between passes.
        }
        return;
    }
    if (record.is_data() && record.kind != Kind::decision) {
        header.source += settings_.source_offset;
        Feed& feed = feed_of(header.source);
        const Ticks end = feed.end;
        account_for(header, feed);
        if (header.has(flag::resync) && !record.has(flag::resync)) {
            output.absence(header.source, end, Absence::resync);  // Or the gap in its sequence would be a loss.
        }
    } else {
        header.sequence += number_shift_;
    }
    const auto payload = output.reserve(record.size);
    std::ranges::copy(record.payload(), payload.begin());
    move_payload(record.kind, payload);
    output.commit(header);
}

void RunPlayer::account_for(Header& header, Feed& feed) {
    const std::uint64_t sequence = header.sequence;
    const bool resumes = std::exchange(feed.pauses, stream_->pauses()) != stream_->pauses() && feed.range;
    const bool leaves_hole = passes_ > 1 && !feed.range && header.span > 0 && header.timestamp != feed.end;
    // Only in a stream that was recorded as fragments is a gap in the sequence a loss.
    const bool gapless = content_ == Content::fragments && !settings_.unpack;
    if (gapless && (resumes || leaves_hole)) {
        header.flags |= flag::resync;
    }
    std::int64_t lost = 0;
    if (feed.range && !resumes && !header.has(flag::duplicate)) {
        const auto [lowest, highest] = *feed.range;
        if (sequence > highest || sequence < lowest) {
            lost = static_cast<std::int64_t>((sequence > highest ? sequence - highest : lowest - sequence) - 1);
        } else if (header.has(flag::reordered) && feed.account.lost.value() > 0) {
            lost = -1;
        }
    }
    feed.account.count(gapless ? Placement{.lost = lost, .flags = header.flags} : Placement{});
    const auto [lowest, highest] = feed.range.value_or(std::pair{sequence, sequence});
    feed.range = {std::min(lowest, sequence), std::max(highest, sequence)};
    feed.end = header.has(flag::mistimed) ? feed.end : std::max(feed.end, header.end());
    feed.ended = false;
    header.sequence += feed.sequence_shift;
}

void RunPlayer::move_payload(Kind kind, std::span<std::byte> payload) const {
    if (kind == Kind::hits) {
        change_each<Hit>(payload, [this](Hit& hit) {
            hit.time_start += time_shift_;
            hit.source += settings_.source_offset;
        });
    } else if (kind == Kind::event_close) {
        change_each<Missing>(payload, [this](Missing& missing) { missing.source += settings_.source_offset; });
    } else if (kind == Kind::decision || kind == Kind::event_open) {
        change_each<Ticks>(payload.first(std::min(payload.size(), sizeof(Window))),
                           [this](Ticks& time) { time = saturating_add(time, time_shift_); });
    }
    if (kind == Kind::event_open) {
        change_each<EventOpening>(payload.first(std::min(payload.size(), sizeof(EventOpening))),
                                  [this](EventOpening& opening) { opening.decision += number_shift_; });
    }
}

}  // namespace daqling
