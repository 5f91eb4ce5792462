#pragma once

#include <optional>
#include <vector>

#include "daqling_core/platform/file.hpp"
#include "daqling_core/record/payloads.hpp"
#include "modules/hdf5_file/hdf5_file.hpp"

namespace daqling {

/// What begins each of DUNE's fragments, in versions 5 and 6.
struct DuneHeader {
    static constexpr std::uint32_t invalid_window = 1U << 2U;

    std::uint32_t marker = 0;
    std::uint32_t version = 0;
    std::uint64_t size = 0;  ///< With this header.
    std::uint64_t trigger = 0;
    Ticks trigger_time = 0;
    Window window;
    std::uint32_t run = 0;
    std::uint32_t errors = 0;
    std::uint32_t type = 0;
    std::uint16_t sequence = 0;
    std::uint16_t detector = 0;
    std::uint16_t id_version = 0;
    std::uint16_t subsystem = 0;
    std::uint32_t id = 0;
};
static_assert(sizeof(DuneHeader) == 72);

/// What is wrong in a file. Only the first few are put into words.
struct DuneDamage {
    std::uint64_t count = 0;
    std::vector<std::string> named;

    void add(std::string text);
};

/// One of DUNE's HDF5 files, or a file of its fragments one after the other.
class DuneFile {
public:
    /// The blob begins with the header, and is as long as the fragment really is.
    using Found = std::function<void(const DuneHeader& header, const Blob& blob)>;

    /// By its first bytes. Any HDF5 file passes.
    static bool is_one(const std::filesystem::path& path);

    explicit DuneFile(const std::filesystem::path& path);

    [[nodiscard]] std::string name() const { return file_.path().string(); }

    /// Tells of each fragment, and goes on behind damage. Returns how many trigger records have their error bits set.
    std::uint64_t list(const Found& found, DuneDamage& damage);
    void read(const Blob& blob, std::uint64_t offset, std::span<std::byte> into);
    /// Prepares for reading this many fragments by turns.
    void interleave(std::size_t fragments);

private:
    void list_in_a_row(const Found& found, DuneDamage& damage);
    std::uint64_t list_datasets(const Found& found, DuneDamage& damage);
    [[nodiscard]] std::optional<DuneHeader> header_at(std::uint64_t offset) const;
    /// The file's size if there is none.
    [[nodiscard]] std::uint64_t next_header(std::uint64_t from) const;

    File file_;
    std::uint64_t size_;
    std::unique_ptr<Hdf5File> hdf5_;
};

}  // namespace daqling
