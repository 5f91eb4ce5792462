#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace daqling {

/// Where some bytes are in a file.
struct Blob {
    std::uint64_t address = 0;  ///< Their offset if they are `plain`; else a reference to their dataset.
    std::uint64_t size = 0;
    bool plain = true;  ///< They lie in one piece, uncompressed, and reading them needs no library.
};

/// An HDF5 file whose datasets are arrays of bytes. Every failure is an `Error`. It is for one thread at a time.
class Hdf5File {
public:
    using Found = std::function<void(const std::string& name, const Blob& blob)>;
    using Failed = std::function<void(const std::string& name, const std::string& reason)>;

    Hdf5File() = default;
    Hdf5File(const Hdf5File&) = delete;
    Hdf5File& operator=(const Hdf5File&) = delete;
    virtual ~Hdf5File() = default;

    [[nodiscard]] virtual bool has_attribute(const std::string& name) = 0;
    /// Tells of each dataset once, in order of names, and of whatever cannot be read. It follows only hard links.
    virtual void visit(const Found& found, const Failed& failed) = 0;
    /// For a blob that is not plain.
    virtual void read(const Blob& blob, std::uint64_t offset, std::span<std::byte> into) = 0;
    /// Has that many of the datasets read last kept open, each with its latest chunks uncompressed.
    virtual void keep_open(std::size_t datasets) = 0;
};

/// What the library exports as `daqling_open_hdf5`.
using OpenHdf5 = std::unique_ptr<Hdf5File> (*)(const std::filesystem::path& path);

}  // namespace daqling
