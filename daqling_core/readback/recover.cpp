#include "daqling_core/readback/recover.hpp"

#include "daqling_core/config/json.hpp"
#include "daqling_core/readback/chunk_cursor.hpp"
#include "daqling_core/readback/stream_mender.hpp"
#include "daqling_core/storage/run_file_writer.hpp"

namespace daqling {
namespace {

class Recovery {
public:
    Recovery(const std::filesystem::path& to, const std::string& description, std::vector<StreamMender>& menders)
        : writer_{to, description}, menders_{menders} {}

    void copy(ChunkCursor& cursor, bool is_last) {
        std::vector<std::byte> data;
        while (true) {
            const auto chunk = cursor.next();
            const bool gap = !std::ranges::all_of(cursor.take_damage(), &Damage::harmless);
            for (std::uint32_t stream = 0; stream < menders_.size(); ++stream) {
                if (gap || (!chunk && is_last && menders_[stream].in_event())) {
                    append(stream, menders_[stream].bridge_gap());
                }
            }
            if (!chunk) {
                break;
            }
            if (chunk->stream < menders_.size()) {
                data.resize(chunk->data_bytes);
                if (!cursor.read(*chunk, data)) {
                    data = menders_[chunk->stream].bridge_gap();
                }
                append(chunk->stream, data);
                (void)cursor.take_damage();
            }
        }
        writer_.close();
    }

private:
    void append(std::uint32_t stream, std::span<const std::byte> records) {
        ChunkContents contents;
        kept_.clear();
        StreamMender& mender = menders_[stream];
        const auto keep = [&](const Record& record) {
            if (mender.admit(record)) {
                contents.add(record);
                kept_.insert(kept_.end(), record.bytes().begin(), record.bytes().end());
            }
        };
        for_each_record(records, [&](const Record& record) {
            // As after a recorder that left within an event, and closed its file all the same.
            if (record.kind == Kind::event_open && mender.in_event()) {
                const auto closing = mender.bridge_gap();
                for_each_record(closing, keep);
            }
            keep(record);
        });
        if (!kept_.empty()) {
            writer_.append_copy(stream, kept_, contents);
        }
    }

    RunFileWriter writer_;
    std::vector<StreamMender>& menders_;
    std::vector<std::byte> kept_;
};

}  // namespace

void recover_files(const std::vector<PartCopy>& parts) {
    std::vector<StreamMender> menders;
    for (const auto& part : parts) {
        const auto& [from, to, description] = part;
        if (menders.empty()) {
            const Value parsed = parse_json(description);
            for (const auto& stream : parsed.at("streams").as_list()) {
                menders.emplace_back(Stream::read(stream));
            }
        }
        ChunkCursor cursor{from};
        Recovery{to, description, menders}.copy(cursor, &part == &parts.back());
    }
}

}  // namespace daqling
