#pragma once

#include "daqling_core/storage/chunk.hpp"
#include "test/fuzz/tape.hpp"

namespace daqling::fuzz {

/// Lays out a run file by steps. Its checksums are right whatever it holds, unless a step damages it afterwards.
class FileBuilder {
public:
    enum Step : std::uint8_t {
        record,        ///< A record, for the next chunk.
        chunk,         ///< A stream: the records so far become a chunk of it.
        index,         ///< Of the chunks since the last.
        end,           ///< Of the file.
        forge_header,  ///< A place and a word, for the header of the last chunk.
        forge_entry,   ///< The same, for the last entry of the next index.
        forge_data,    ///< A piece, to stand among the records.
        damage,        ///< A block, a place in it, and the bits to flip there.
        cut,           ///< The bytes to take off the end.
        steps,
    };

    static std::string build(const std::string& description, Tape tape) {
        constexpr std::size_t most_bytes = 64 * block_bytes;
        FileBuilder builder;
        builder.append({.type = ChunkType::description}, description);
        while (!tape.empty() && builder.file_.size() < most_bytes) {
            builder.take_step(tape);
        }
        return builder.file_;
    }

private:
    static void forge(ChunkHeader& header, Tape& tape) {
        const auto word = std::as_writable_bytes(std::span{&header, 1}).subspan(tape.take<std::uint8_t>() % 23 * 4U);
        std::ranges::copy(as_bytes(tape.take(4)), word.begin());
        header.header_crc = header.compute_crc();
    }

    void append(ChunkHeader header, const std::string& data) {
        file_.resize(round_up(file_.size(), block_bytes));
        header.offset = last_offset_ = file_.size();
        header.data_offset = sizeof header;
        header.data_bytes = static_cast<std::uint32_t>(data.size());
        header.previous_index = last_index_;
        header.data_crc = crc32c(as_bytes(data));
        header.header_crc = header.compute_crc();
        file_ += raw(last_ = header) + data;
        file_.resize(round_up(file_.size(), block_bytes));
    }

    void take_step(Tape& tape) {
        const auto step = tape.take<std::uint8_t>() % steps;
        if (step == record) {
            const StoredRecord next = tape.record();
            contents_.add(next);
            records_ += laid_out(next, as_text(next.payload));
        } else if (step == chunk) {
            append({.stream = tape.take<std::uint8_t>(), .contents = std::exchange(contents_, {})},
                   std::exchange(records_, {}));
            entries_.push_back(last_);
        } else if (step == index) {
            append({.type = ChunkType::index}, as_text(std::as_bytes(std::span{entries_})));
            entries_.clear();
            last_index_ = last_offset_;
        } else if (step == end) {
            append({.type = ChunkType::end}, {});
        } else if (step == forge_header && last_offset_ + sizeof last_ <= file_.size()) {
            forge(last_, tape);
            file_.replace(last_offset_, sizeof last_, raw(last_));
        } else if (step == forge_entry && !entries_.empty()) {
            forge(entries_.back(), tape);
        } else if (step == forge_data) {
            records_ += as_text(tape.piece());
        } else if (step == damage && !file_.empty()) {
            const std::size_t block = tape.take<std::uint8_t>() * block_bytes;
            char& byte = file_[(block + tape.take<std::uint8_t>()) % file_.size()];
            byte = static_cast<char>(byte ^ tape.take<char>());
        } else if (step == cut) {
            file_.resize(saturating_subtract(file_.size(), tape.take<std::uint16_t>()));
        }
    }

    std::string file_;
    std::string records_;
    ChunkContents contents_;
    std::vector<ChunkHeader> entries_;
    ChunkHeader last_;
    std::uint64_t last_offset_ = 0;
    std::uint64_t last_index_ = 0;
};

}  // namespace daqling::fuzz
