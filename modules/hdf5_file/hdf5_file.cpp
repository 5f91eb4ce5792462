#include "modules/hdf5_file/hdf5_file.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "modules/hdf5_file/library.hpp"

namespace daqling::hdf5 {
namespace {

constexpr int deepest_group = 16;
/// What the library keeps of the file's structure. In memory that takes many times more than it counts.
constexpr std::size_t metadata_cache_bytes = 512U << 10U;

/// The length of a dataset of shape (n) or (n, 1).
std::uint64_t length_in_bytes(hid_t dataset) {
    const Handle type{::H5Dget_type(dataset)};
    const Handle space{::H5Dget_space(dataset)};
    const int rank = checked(::H5Sget_simple_extent_ndims(space));
    std::array<hsize_t, 2> shape{0, 1};
    if (rank == 1 || rank == 2) {
        checked(::H5Sget_simple_extent_dims(space, shape.data(), nullptr));
    }
    if (::H5Tget_size(type) != 1 || rank < 1 || rank > 2 || shape[1] != 1) {
        throw Error{"it is no column of bytes"};
    }
    return shape[0];
}

/// 0 for a dataset that has no chunks.
std::uint64_t chunk_bytes(hid_t creation) {
    std::array<hsize_t, 2> chunk{};
    if (::H5Pget_layout(creation) == H5D_CHUNKED) {
        checked(::H5Pget_chunk(creation, chunk.size(), chunk.data()));
    }
    return chunk[0];
}

Blob blob_of(hid_t dataset, hobj_ref_t reference) {
    const std::uint64_t size = length_in_bytes(dataset);
    const Handle creation{::H5Dget_create_plist(dataset)};
    if (checked(::H5Pget_layout(creation)) == H5D_VIRTUAL || checked(::H5Pget_external_count(creation)) > 0) {
        throw Error{"its data are in another file"};
    }
    // The library would make up zeros for the chunks that are not there, however many.
    if (const auto chunk = chunk_bytes(creation); chunk > 0 && size > 0) {
        hsize_t stored = 0;
        checked(::H5Dget_num_chunks(dataset, Handle{::H5Dget_space(dataset)}, &stored));
        if (stored <= (size - 1) / chunk) {
            throw Error{"only a part of its {} bytes has been written", size};
        }
    }
    const haddr_t offset = ::H5Dget_offset(dataset);
    return offset == HADDR_UNDEF ? Blob{reference, size, false} : Blob{offset, size, true};
}

class LibraryFile : public Hdf5File {
public:
    explicit LibraryFile(const std::filesystem::path& path) {
        const Turn turn;
        const Handle access{::H5Pcreate(H5P_FILE_ACCESS)};
        checked(::H5Pset_file_locking(access, true, true));  // A file system without locks is no reason to fail.
        H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
        checked(::H5Pget_mdc_config(access, &cache));
        cache.set_initial_size = true;
        cache.min_size = cache.initial_size = metadata_cache_bytes;
        checked(::H5Pset_mdc_config(access, &cache));
        file_ = Handle{::H5Fopen(path.c_str(), H5F_ACC_RDONLY, access)};
    }

    ~LibraryFile() override {
        const Turn turn;
        open_.clear();
        file_ = {};
    }

    bool has_attribute(const std::string& name) override {
        const Turn turn;
        return checked(::H5Aexists(file_, name.c_str())) > 0;
    }

    void visit(const Found& found, const Failed& failed) override {
        Visit visit{found, failed};
        visit_group(file_, "", 0, visit);
    }

    void read(const Blob& blob, std::uint64_t offset, std::span<std::byte> into) override {
        const Turn turn;
        const Dataset& dataset = opened(blob.address);
        const std::array<hsize_t, 2> start{offset, 0};
        const std::array<hsize_t, 2> count{into.size(), 1};
        checked(::H5Sselect_hyperslab(dataset.space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
        // With another shape than the file's, the library would copy byte by byte.
        const Handle memory{::H5Screate_simple(::H5Sget_simple_extent_ndims(dataset.space), count.data(), nullptr)};
        // With another type, it would clip the bytes that are negative in only one of the two.
        checked(::H5Dread(dataset.id, dataset.type, memory, dataset.space, H5P_DEFAULT, into.data()));
    }

    void keep_open(std::size_t datasets) override { most_open_ = std::max<std::size_t>(1, datasets); }

private:
    struct Visit {
        const Found& found;
        const Failed& failed;
        std::unordered_set<hobj_ref_t> seen;
    };

    struct Dataset {
        hobj_ref_t reference;
        Handle id;
        Handle type;
        Handle space;
    };

    void visit_group(hid_t group, const std::string& path, int depth, Visit& visit) {
        std::vector<std::string> names;
        try {
            const Turn turn;
            const auto note = [](hid_t, const char* name, const H5L_info_t* link, void* list) -> herr_t {
                if (link->type == H5L_TYPE_HARD) {
                    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
                }
                return 0;
            };
            checked(::H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &names));
        } catch (const Error& error) {
            visit.failed(path.empty() ? "/" : path, error.what());
        }
        std::ranges::sort(names);
        for (const auto& name : names) {
            visit_member(group, name, fmt::format("{}/{}", path, name), depth, visit);
        }
    }

    void visit_member(hid_t group, const std::string& name, const std::string& path, int depth, Visit& visit) {
        const Turn turn;
        Handle object;
        std::optional<Blob> blob;
        try {
            hobj_ref_t reference{};
            checked(::H5Rcreate(&reference, group, name.c_str(), H5R_OBJECT, H5I_INVALID_HID));
            if (!visit.seen.insert(reference).second) {
                return;
            }
            object = Handle{::H5Oopen(group, name.c_str(), H5P_DEFAULT)};
            if (::H5Iget_type(object) == H5I_DATASET) {
                blob = blob_of(object, reference);
            } else if (depth == deepest_group) {
                throw Error{"it lies within {} groups", depth};
            }
        } catch (const Error& error) {
            visit.failed(path, error.what());
            return;
        }
        if (blob) {
            object = {};  // While it is open, its cache of chunks could not be given another size.
            visit.found(path, *blob);
        } else if (::H5Iget_type(object) == H5I_GROUP) {
            visit_group(object, path, depth + 1, visit);
        }
    }

    const Dataset& opened(hobj_ref_t reference) {
        if (const auto known = by_reference_.find(reference); known != by_reference_.end()) {
            open_.splice(open_.begin(), open_, known->second);
            return open_.front();
        }
        for (; open_.size() >= most_open_; open_.pop_back()) {
            by_reference_.erase(open_.back().reference);
        }
        const Handle access = access_for(reference);
        Handle id{::H5Rdereference2(file_, access, H5R_OBJECT, &reference)};
        Handle type{::H5Dget_type(id)};
        Handle space{::H5Dget_space(id)};
        open_.push_front({reference, std::move(id), std::move(type), std::move(space)});
        by_reference_[reference] = open_.begin();
        return open_.front();
    }

    /// With room for two chunks: one that does not fit the cache would be uncompressed again for every read.
    Handle access_for(hobj_ref_t reference) {
        const Handle dataset{::H5Rdereference2(file_, H5P_DEFAULT, H5R_OBJECT, &reference)};
        const Handle creation{::H5Dget_create_plist(dataset)};
        Handle access{::H5Pcreate(H5P_DATASET_ACCESS)};
        constexpr std::size_t least_bytes = 256U << 10U;
        checked(::H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT,
                                     std::max<std::size_t>(least_bytes, 2 * chunk_bytes(creation)), 0));
        return access;
    }

    Handle file_;
    std::size_t most_open_ = 1;
    std::list<Dataset> open_;  ///< The one read last is first.
    std::unordered_map<hobj_ref_t, std::list<Dataset>::iterator> by_reference_;
};

std::unique_ptr<Hdf5File> open_file(const std::filesystem::path& path) { return std::make_unique<LibraryFile>(path); }

}  // namespace
}  // namespace daqling::hdf5

extern "C" __attribute__((visibility("default"))) const daqling::OpenHdf5 daqling_open_hdf5 = daqling::hdf5::open_file;
