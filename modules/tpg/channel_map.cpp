#include "modules/tpg/channel_map.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "daqling_core/config/text_file.hpp"
#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

constexpr std::size_t map_columns = 13;
constexpr std::uint32_t streams_of_a_link = 64;
constexpr std::uint32_t most_links = 16384;

std::string_view trimmed(std::string_view text, std::string_view of) {
    text.remove_prefix(std::min(text.find_first_not_of(of), text.size()));
    return text.substr(0, text.find_last_not_of(of) + 1);
}

/// Without quotes, and without empty cells at the end. It stops at one too many.
std::vector<std::string_view> split_cells(std::string_view line, std::string_view separators) {
    const bool joins_runs = separators.front() == ' ';
    std::vector<std::string_view> cells;
    for (line = line.substr(0, line.find_last_not_of(" \t,;\"") + 1); !line.empty() && cells.size() <= map_columns;) {
        line = trimmed(line, joins_runs ? separators : " ");
        const std::size_t end = line.find_first_of(separators, line.starts_with('"') ? line.find('"', 1) : 0);
        cells.push_back(trimmed(line.substr(0, end), " \""));
        line.remove_prefix(end == std::string_view::npos ? line.size() : end + 1);
    }
    return cells;
}

/// By the separator that gives a row, or else by any.
std::vector<std::string_view> cells_of(std::string_view line) {
    for (const std::string_view separator : {"\t", ";", ","}) {
        if (auto cells = split_cells(line, separator); cells.size() == map_columns) {
            return cells;
        }
    }
    return split_cells(line, " \t;,");
}

/// Also as a spreadsheet or NumPy may write it: 12.0 or 1.2e1.
std::optional<std::uint32_t> whole_number(std::string_view cell) {
    double number = 0;
    const auto [end, error] = std::from_chars(cell.begin(), cell.end(), number);
    const bool is_whole =
        error == std::errc{} && end == cell.end() && number >= 0 && number < 0x1p32 && number == std::floor(number);
    return is_whole ? std::optional{static_cast<std::uint32_t>(number)} : std::nullopt;
}

/// A title, or the names of the columns. A row with a typing error in it is neither.
bool is_heading(const std::vector<std::string_view>& cells) {
    const auto numbers = std::ranges::count_if(cells, [](auto cell) { return whole_number(cell).has_value(); });
    return !whole_number(cells.front()) && static_cast<std::size_t>(numbers) < map_columns / 2;
}

/// A row that begins with a spreadsheet's error, such as #REF! or #N/A, is no comment.
std::vector<std::string_view> cells_before_comment(std::string_view line) {
    const std::size_t hash = line.find('#');
    if (hash < 2 && hash + 1 < line.size() && line[hash + 1] >= 'A' && line[hash + 1] <= 'Z') {
        if (auto cells = cells_of(line); cells.size() == map_columns && !is_heading(cells)) {
            return cells;
        }
    }
    return cells_of(line.substr(0, hash));
}

struct MapRow {
    explicit MapRow(const std::vector<std::string_view>& cells) {
        if (cells.size() != map_columns) {
            throw Error{"has {} columns, and DUNE's map has {}",
                        cells.size() > map_columns ? "more than 13" : std::to_string(cells.size()), map_columns};
        }
        const auto column = [&](std::size_t index, std::string_view name, std::uint32_t least, std::uint32_t most) {
            const auto number = whole_number(cells[index]);
            if (!number || *number < least || *number > most) {
                throw Error{R"(the {} (column {}) must be a whole number from {} to {}, not "{}")",
                            name,
                            index + 1,
                            least,
                            most,
                            cells[index].substr(0, 20)};
            }
            return *number;
        };
        wire.offline = column(0, "offline channel", 0, std::numeric_limits<std::int32_t>::max());
        link = column(1, "crate", 0, 1023) * 100'000;
        link += (column(3, "WIB", 1, 16) - 1) * 1000;
        link += column(4, "link", 0, 3);
        wire.plane = static_cast<std::uint8_t>(column(7, "plane", 0, plane_count - 1));
        channel = column(12, "frame channel", 0, wib::wib2.channels - 1);
    }

    ChannelMap::Wire wire;
    SourceId link = 0;
    std::uint32_t channel = 0;
};

}  // namespace

ChannelMap::ChannelMap(const std::filesystem::path& path) {
    const std::string text = read_text_file(path);
    std::unordered_map<std::uint32_t, std::size_t> line_of_offline;
    std::size_t number = 0;
    for (std::string_view rest = text; !rest.empty();) {
        const std::string_view line = rest.substr(0, rest.find('\n'));
        rest.remove_prefix(std::min(line.size() + 1, rest.size()));
        ++number;
        const auto cells = cells_before_comment(line);
        if (cells.empty() || (links_.empty() && is_heading(cells))) {
            continue;
        }
        try {
            const MapRow row{cells};
            auto& wire = links_.try_emplace(row.link, wib::wib2.channels).first->second[row.channel];
            if (const auto [first, is_new] = line_of_offline.emplace(row.wire.offline, number); !is_new) {
                throw Error{"offline channel {} is on line {} too", row.wire.offline, first->second};
            }
            if (wire) {
                throw Error{"that crate, WIB, link and frame channel are on line {} too",
                            line_of_offline.at(wire->offline)};
            }
            if (links_.size() > most_links) {
                throw Error{"a map has at most {} links", most_links};
            }
            wire = row.wire;
        } catch (const Error& error) {
            throw Error{"{}:{}: {}", path.string(), number, error.what()};
        }
    }
    if (links_.empty()) {
        throw Error{"{} lists no channel", path.string()};
    }
}

std::shared_ptr<const ChannelMap> ChannelMap::shared(const std::filesystem::path& path) {
    using FileTime = std::filesystem::file_time_type;
    using Version = std::tuple<std::filesystem::path, FileTime, std::uintmax_t>;
    static std::mutex mutex;
    static std::optional<Version> last_version;
    static std::shared_ptr<const ChannelMap> last;

    std::error_code error;
    const FileTime written = last_write_time(path, error);
    const Version version{path, written, file_size(path, error)};
    const std::scoped_lock lock{mutex};
    if (last_version != version) {
        // A file system's clock is coarse, so a file that has just been written may change again without a trace.
        const bool is_settled = FileTime::clock::now() > written + std::chrono::seconds{2};
        last = std::make_shared<const ChannelMap>(path);
        last_version = is_settled ? std::optional{version} : std::nullopt;
    }
    return last;
}

ChannelMap::Wires ChannelMap::wires_of(SourceId source, const wib::Layout& layout) const {
    const std::uint32_t stream = source % 1000;
    const auto link = links_.find(layout.is_wib2 ? source : source - stream + stream / streams_of_a_link);
    const std::size_t first = layout.is_wib2 ? 0 : stream % streams_of_a_link * layout.channels;
    if (link == links_.end() || first >= link->second.size()) {
        return {};
    }
    const auto own = std::span{link->second}.subspan(first, layout.channels);
    const bool has_any = std::ranges::any_of(own, [](const auto& wire) { return wire.has_value(); });
    return has_any ? Wires{own.begin(), own.end()} : Wires{};
}

std::vector<SourceId> ChannelMap::sources(const wib::Layout& layout) const {
    std::vector<SourceId> ids;
    for (const auto& [link, wires] : links_) {
        const SourceId first = layout.is_wib2 ? link : link + link % 1000 * (streams_of_a_link - 1);
        for (SourceId id = first; id < first + wires.size() / layout.channels; ++id) {
            if (!wires_of(id, layout).empty()) {
                ids.push_back(id);
            }
        }
    }
    return ids;
}

}  // namespace daqling
