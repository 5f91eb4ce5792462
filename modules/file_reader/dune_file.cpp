#include "modules/file_reader/dune_file.hpp"

#include <dlfcn.h>
#include <fcntl.h>

#include <array>

#include "daqling_core/platform/error.hpp"
#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

constexpr std::string_view hdf5_signature = "\x89HDF\r\n\x1a\n";
constexpr std::string_view fragment_marker_bytes = "\x22\x22\x11\x11";
constexpr std::uint32_t fragment_marker = 0x11112222;
constexpr std::uint32_t trigger_record_marker = 0x33334444;
constexpr std::uint32_t time_slice_marker = 0x55556666;
constexpr std::size_t trigger_record_errors_offset = 36;

template <typename Item>
Item item_at(const File& file, std::uint64_t offset) {
    Item item{};
    std::ignore = file.read_at(offset, std::as_writable_bytes(std::span{&item, 1}));
    return item;
}

bool begins_as_hdf5(const File& file) {
    const auto start = item_at<std::array<char, hdf5_signature.size()>>(file, 0);
    return std::string_view{start.data(), start.size()} == hdf5_signature;
}

bool has_known_version(const DuneHeader& header) { return header.version == 5 || header.version == 6; }

std::string unknown_version(const DuneHeader& header) {
    return fmt::format("a fragment of version {}, and only 5 and 6 can be read", header.version);
}

/// The library stays loaded, as its exceptions may outlive the file.
OpenHdf5 load_hdf5(const std::filesystem::path& wanted_for) {
    const auto path = installation_prefix() / "lib/daqling/_hdf5_file.so";
    void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    const void* entry = library != nullptr ? ::dlsym(library, "daqling_open_hdf5") : nullptr;
    if (entry == nullptr) {
        throw Error{
            "{} is an HDF5 file, and this installation cannot read those. Install HDF5's C library (on Debian: apt-get "
            "install libhdf5-dev), and then build or install daqling-core again. ({})",
            wanted_for.string(), ::dlerror()};  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
    }
    return *static_cast<const OpenHdf5*>(entry);
}

std::string_view advice_on_opening(std::string_view cause) {
    if (cause.find("truncated") != std::string_view::npos) {
        return "is cut short, and HDF5 opens no part of such a file";
    }
    return cause.find("lock") != std::string_view::npos && cause.find("block") == std::string_view::npos
               ? "is in use by a program that writes it"
               : "is a damaged HDF5 file";
}

}  // namespace

void DuneDamage::add(std::string text) {
    constexpr std::size_t most_named = 10;
    if (++count <= most_named) {
        named.push_back(std::move(text));
    }
}

bool DuneFile::is_one(const std::filesystem::path& path) {
    const File file{path, O_RDONLY};
    // A raw packet may begin with the marker by chance, but hardly with a version behind it.
    constexpr std::uint32_t highest_conceivable_version = 32;
    const auto header = item_at<DuneHeader>(file, 0);
    return begins_as_hdf5(file) ||
           (header.marker == fragment_marker && header.version > 0 && header.version <= highest_conceivable_version);
}

DuneFile::DuneFile(const std::filesystem::path& path) : file_{path, O_RDONLY}, size_{file_.size()} {
    if (!begins_as_hdf5(file_)) {
        if (const auto header = item_at<DuneHeader>(file_, 0); !has_known_version(header)) {
            throw Error{"{} begins with {}", name(), unknown_version(header)};
        }
        return;
    }
    const OpenHdf5 open = load_hdf5(path);
    bool is_dunes = false;
    try {
        hdf5_ = open(path);
        is_dunes = hdf5_->has_attribute("filelayout_version");
    } catch (const Error& error) {
        throw Error{"{} {} ({})", name(), advice_on_opening(error.what()), error.what()};
    }
    if (!is_dunes) {
        throw Error{R"({} is an HDF5 file, but not in DUNE's layout: it has no attribute "filelayout_version")",
                    name()};
    }
}

std::uint64_t DuneFile::list(const Found& found, DuneDamage& damage) {
    if (hdf5_) {
        return list_datasets(found, damage);
    }
    list_in_a_row(found, damage);
    return 0;
}

void DuneFile::read(const Blob& blob, std::uint64_t offset, std::span<std::byte> into) {
    if (blob.plain) {
        if (file_.read_at(blob.address + offset, into) != into.size()) {
            throw Error{"{} has become shorter while it was read", name()};
        }
        return;
    }
    try {
        hdf5_->read(blob, offset, into);
    } catch (const Error& error) {
        throw Error{"a dataset of {} cannot be unpacked ({})", name(), error.what()};
    }
}

void DuneFile::interleave(std::size_t fragments) {
    if (hdf5_) {
        hdf5_->keep_open(fragments);
    }
}

std::uint64_t DuneFile::list_datasets(const Found& found, DuneDamage& damage) {
    std::uint64_t flagged = 0;
    const auto failed = [&](const std::string& dataset, const std::string& reason) {
        damage.add(fmt::format("{} in {} is left out: {}", dataset, name(), reason));
    };
    const auto look_into = [&](Blob blob) {
        if (blob.plain) {
            blob.size = std::min(blob.size, saturating_subtract(size_, blob.address));
        }
        DuneHeader header;
        const auto bytes = std::as_writable_bytes(std::span{&header, 1});
        if (blob.size > 0) {
            read(blob, 0, bytes.first(std::min<std::uint64_t>(blob.size, bytes.size())));
        }
        if (header.marker == trigger_record_marker) {
            std::uint32_t errors = 0;
            std::memcpy(&errors, &bytes[trigger_record_errors_offset], sizeof errors);
            flagged += errors != 0 ? 1 : 0;
        } else if (header.marker == fragment_marker && blob.size >= sizeof header) {
            if (!has_known_version(header)) {
                throw Error{"it is {}", unknown_version(header)};
            }
            found(header, blob);
        } else if (header.marker != time_slice_marker) {
            throw Error{"it begins with no header of a fragment or of a record"};
        }
    };
    hdf5_->visit(
        [&](const std::string& dataset, const Blob& blob) {
            try {
                look_into(blob);
            } catch (const Error& error) {
                failed(dataset, error.what());
            }
        },
        failed);
    return flagged;
}

void DuneFile::list_in_a_row(const Found& found, DuneDamage& damage) {
    for (std::uint64_t offset = 0; offset < size_;) {
        const auto header = header_at(offset);
        if (!header) {
            const std::uint64_t next = next_header(offset + 1);
            damage.add(fmt::format("{} bytes of {}, from byte {} on, are no fragment", next - offset, name(), offset));
            offset = next;
            continue;
        }
        std::uint64_t end = saturating_add(offset, header->size);
        if (end != size_ && !header_at(end)) {
            // It may have been cut short, and another file joined to it.
            end = std::min(end, next_header(offset + sizeof(DuneHeader)));
        }
        found(*header, {offset, end - offset});
        offset = end;
    }
}

std::optional<DuneHeader> DuneFile::header_at(std::uint64_t offset) const {
    if (saturating_add(offset, sizeof(DuneHeader)) > size_) {
        return std::nullopt;
    }
    const auto header = item_at<DuneHeader>(file_, offset);
    const bool sound = header.marker == fragment_marker && has_known_version(header) && header.size >= sizeof header;
    return sound ? std::optional{header} : std::nullopt;
}

std::uint64_t DuneFile::next_header(std::uint64_t from) const {
    std::array<char, 8192> block{};
    for (; from < size_; from += block.size() - (fragment_marker_bytes.size() - 1)) {
        const std::string_view text{block.data(), file_.read_at(from, std::as_writable_bytes(std::span{block}))};
        for (auto at = text.find(fragment_marker_bytes); at != std::string_view::npos;
             at = text.find(fragment_marker_bytes, at + 1)) {
            if (header_at(from + at)) {
                return from + at;
            }
        }
    }
    return size_;
}

}  // namespace daqling
