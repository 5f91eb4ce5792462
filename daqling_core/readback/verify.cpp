#include "daqling_core/readback/verify.hpp"

#include <fcntl.h>

namespace daqling {
namespace {

struct Framing {
    std::optional<std::uint64_t> open_event;
    bool after_gap = false;  ///< So an event may be open without our knowing.

    /// Returns whether the record may stand here.
    bool follow(const Header& record) {
        if (record.kind != Kind::event_open && record.kind != Kind::event_close) {
            return true;
        }
        const bool opens = record.kind == Kind::event_open;
        const bool fits = after_gap || (opens ? !open_event : open_event == record.sequence);
        *this = {opens ? std::optional{record.sequence} : std::nullopt};
        return fits;
    }
};

class Verifier {
public:
    Verifier(const std::filesystem::path& path, std::vector<Framing>& framings)
        : cursor_{path}, verdict_{.streams = std::vector<Verdict::Totals>(framings.size())}, framings_{framings} {
        (void)::posix_fadvise(cursor_.reader().file().descriptor(), 0, 0, POSIX_FADV_SEQUENTIAL);
    }

    Verdict run(bool is_last) {
        while (true) {
            const auto chunk = cursor_.next();
            if (collect()) {
                std::ranges::fill(framings_, Framing{.after_gap = true});
            }
            check_between(chunk ? chunk->offset : cursor_.reader().size());
            if (!chunk) {
                break;
            }
            check_records(*chunk);
            checked_until_ = chunk->offset + chunk->total_bytes();
        }
        for (const auto& framing : framings_) {
            if (is_last && framing.open_event) {
                note(false, fmt::format("it ends inside event {}", *framing.open_event));
            }
        }
        return std::move(verdict_);
    }

private:
    /// Takes over what the cursor has noted. Returns whether records are lost with it.
    bool collect() {
        bool loss = false;
        for (auto& damage : cursor_.take_damage()) {
            loss = loss || !damage.harmless;
            add(std::move(damage));
        }
        return loss;
    }

    void add(Damage damage) {
        // An index may be found damaged both where it is used and where it lies.
        if (!damage.harmless ||
            std::ranges::find(verdict_.damage, damage.text, &Damage::text) == verdict_.damage.end()) {
            verdict_.damage.push_back(std::move(damage));
        }
    }

    void note(bool harmless, const std::string& text) {
        add({fmt::format("{}: {}", cursor_.reader().name(), text), harmless});
    }

    /// The chunks that hold no records. Where a header is damaged, the cursor or the catalog has said so.
    void check_between(std::uint64_t end) {
        while (const auto chunk = checked_until_ < end ? cursor_.reader().header_at(checked_until_) : std::nullopt) {
            if (chunk->type == ChunkType::records) {
                note(false, fmt::format("the chunk at byte {} is not in the index", chunk->offset));
            } else if (chunk->type == ChunkType::index) {
                try {
                    (void)cursor_.reader().entries_of(*chunk);
                } catch (const DamagedFile& damage) {
                    add({damage.what(), true});
                }
            }
            check_padding(*chunk);
            checked_until_ += chunk->total_bytes();
        }
    }

    void check_padding(const ChunkHeader& chunk) {
        const auto is_zero = [&](std::uint64_t begin, std::uint64_t end) {
            padding_.assign(end - begin, std::byte{});
            (void)cursor_.reader().file().read_at(chunk.offset + begin, padding_);
            return std::ranges::count(padding_, std::byte{}) == std::ssize(padding_);
        };
        if (!is_zero(sizeof chunk, chunk.data_offset) ||
            !is_zero(std::uint64_t{chunk.data_offset} + chunk.data_bytes, chunk.total_bytes())) {
            note(true, fmt::format("the padding of the chunk at byte {} is not zero", chunk.offset));
        }
    }

    void check_records(const ChunkHeader& chunk) {
        if (chunk.stream >= framings_.size()) {
            note(false, fmt::format("the chunk at byte {} is of a stream that is not described", chunk.offset));
            return;
        }
        Framing& framing = framings_[chunk.stream];
        data_.resize(std::max<std::size_t>(data_.size(), chunk.data_bytes));
        const auto data = std::span{data_}.first(chunk.data_bytes);
        const bool sound = cursor_.read(chunk, data);
        collect();
        if (!sound) {
            framing = {.after_gap = true};
            return;
        }
        check_padding(chunk);
        ChunkContents contents;
        bool framed = true;
        for_each_record(data, [&](const Record& record) {
            contents.add(record);
            framed = framing.follow(record) && framed;
        });
        if (!framed) {
            note(false, fmt::format("the chunk at byte {} has an event without an opening or a closing", chunk.offset));
        }
        if (contents != chunk.contents) {
            note(true, fmt::format("the chunk at byte {} does not hold what its header says", chunk.offset));
        }
        Verdict::Totals& totals = verdict_.streams[chunk.stream];
        totals.records += contents.records;
        totals.bytes += contents.payload_bytes;
        totals.events += contents.events;
    }

    ChunkCursor cursor_;
    Verdict verdict_;
    std::vector<Framing>& framings_;
    std::uint64_t checked_until_ = 0;
    std::vector<std::byte> data_;
    std::vector<std::byte> padding_;
};

}  // namespace

std::vector<Verdict> verify_files(const std::vector<std::filesystem::path>& parts, std::size_t streams) {
    std::vector<Framing> framings(streams);
    std::vector<Verdict> verdicts;
    verdicts.reserve(parts.size());
    for (const auto& path : parts) {
        verdicts.push_back(Verifier{path, framings}.run(&path == &parts.back()));
    }
    return verdicts;
}

}  // namespace daqling
