#pragma once

#include <deque>
#include <future>
#include <memory>
#include <vector>

#include "modules/recorder/directories.hpp"
#include "modules/recorder/fill_forecast.hpp"
#include "modules/recorder/part.hpp"

namespace daqling {

/// The files of one recorder in one run: it numbers and opens them, and closes them in the background.
///
/// Each input holds the part that it writes to, and moves on to the current one between two of its events. So no input
/// waits for another's event to end. A retired part is closed when the last input has let go of it.
class FileSeries {
public:
    struct Options {
        std::vector<std::filesystem::path> directories;
        std::optional<Size> floor;
        PartFile::Limits limits;
        std::optional<Duration> longest;
        RunFileWriter::Io io = RunFileWriter::Io::direct;
    };

    /// Throws if no directory is above the floor.
    FileSeries(Options options, Context& context);
    FileSeries(const FileSeries&) = delete;
    FileSeries& operator=(const FileSeries&) = delete;
    /// Closes what is open. No input may hold a part by then.
    ~FileSeries();

    /// The part in which new things begin, opened if need be. Throws if there is no place for one.
    std::shared_ptr<PartFile> current();
    /// The same, but a new one unless the current one `takes` this.
    std::shared_ptr<PartFile> with_room(std::uint64_t bytes, bool counts);
    /// Has whatever comes next go into a new file.
    void retire();
    /// The same; and that file says that it begins after a stretch which was not recorded.
    void break_off();

    /// Takes in the disks' results, for which it waits up to `timeout`, and looks after time and space.
    void tend(Duration timeout);
    /// Begins to close the retired parts that no input holds.
    void close_unused();
    /// Has all that is appended by now made safe from a power cut.
    void sync_soon();
    [[nodiscard]] bool idle() const;

private:
    struct Open {
        std::shared_ptr<PartFile> part;
        bool failure_noted = false;
    };

    void go_on_after_restart();
    [[nodiscard]] std::string next_name() const;
    void open_next();
    std::size_t pick_directory();
    [[nodiscard]] Error no_place() const;
    /// Fails the run without a throw, so that it stops in good order and what is under way is still written.
    void end_run();
    void note_failures();
    void note_write_error(std::size_t directory, std::string_view message);
    void watch_age();
    void watch_space();
    void limit_preallocation(PartFile& part);
    void close(std::shared_ptr<PartFile> part);
    /// Takes in what the background has done, and waits until it has no more than `most_left` things to do.
    void collect(std::size_t most_left);
    [[nodiscard]] std::uint64_t bytes_written() const;

    Options options_;
    Context& context_;
    Directories directories_;
    Value description_;
    std::vector<Open> open_;                             ///< Only the last may not be retired.
    std::deque<std::future<std::uint64_t>> background_;  ///< Each gives the bytes that it has added to the files.
    std::uint64_t bytes_of_closed_ = 0;
    bool continues_ = true;
    std::optional<Duration> first_data_at_;
    bool out_of_space_ = false;
    bool told_of_fallback_ = false;
    std::string last_write_error_;

    Clock::time_point next_look_;
    std::uint64_t next_look_at_bytes_ = 0;
    FillForecast forecast_;

    Counter files_;
    Counter file_bytes_;
    Counter write_errors_;
    Counter room_bytes_;
    Counter seconds_until_full_;
};

}  // namespace daqling
