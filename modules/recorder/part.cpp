#include "modules/recorder/part.hpp"

#include "daqling_core/platform/error.hpp"

namespace daqling {

PartFile::PartFile(const std::filesystem::path& path, std::string_view description, RunFileWriter::Io io, Limits limits,
                   std::size_t directory)
    : file_{path, description, io},
      limits_{limits},
      directory_{directory},
      // The last index's header and padding, and the end.
      expected_{file_.bytes_appended() + sizeof(ChunkHeader) + 2 * block_bytes} {}

RunFileWriter::Ticket PartFile::append(std::uint32_t stream, std::span<const std::byte> records,
                                       const ChunkContents& contents) {
    try {
        const std::uint64_t before = file_.bytes_appended();
        const auto ticket = file_.append_in_place(stream, records, contents);
        expected_ += file_.bytes_appended() - before + sizeof(ChunkHeader);
        expected_ -= records.size() + chunk_overhead;
        return ticket;
    } catch (const Error& error) {
        fail(error);
        return unlimited;
    }
}

void PartFile::reap(Duration timeout) {
    try {
        if (failure_.empty()) {
            file_.reap(timeout);
        }
    } catch (const Error& error) {
        fail(error);
    }
}

void PartFile::drain() {
    while (failure_.empty() && !file_.idle()) {
        reap(std::chrono::seconds{1});
    }
}

void PartFile::fail(const std::exception& error) {
    file_.settle();
    failure_ = error.what();
    retired_ = true;
}

}  // namespace daqling
