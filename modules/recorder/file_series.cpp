#include "modules/recorder/file_series.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

constexpr Duration look_period = std::chrono::milliseconds{200};
/// Files that come faster than they can be closed hold the inputs back, and do not pile up.
constexpr std::size_t most_in_background = 16;

Value describe_files(Context& context) {
    Value streams = Value::list();
    for (const auto& input : context.inputs()) {
        Value stream = input.stream().write();
        stream.add("module", input.name());
        streams.push(std::move(stream));
    }
    return Value::object({{"run", context.run().number},
                          {"recorder", context.name()},
                          {"part", 0},
                          {"continues", true},
                          {"software", std::string{version()}},
                          {"streams", std::move(streams)},
                          {"topology", context.run().topology}});
}

/// So that a new file can be found after a power cut. Some network file systems cannot do this, and need not.
std::uint64_t sync_names(const std::filesystem::path& folder) {
    for (const auto& each : {folder, folder / ".."}) {
        const File opened = File::adopt(::open(each.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), each);
        (void)::fsync(opened.descriptor());
    }
    return 0;
}

}  // namespace

FileSeries::FileSeries(Options options, Context& context)
    : options_{std::move(options)},
      context_{context},
      directories_{options_.directories, options_.floor, context},
      description_{describe_files(context)},
      files_{context.counter("files")},
      file_bytes_{context.counter("file_bytes")},
      write_errors_{context.counter("write_errors")},
      room_bytes_{context.counter("room_bytes")},
      seconds_until_full_{context.counter("seconds_until_full")} {
    if (directories_.room() == 0) {
        throw Error{R"(does not start, as {}. Make room, choose another "directory", or lower "min_free_space")",
                    directories_.describe()};
    }
    if (context.restarts() > 0) {
        go_on_after_restart();
    }
    watch_space();
}

void FileSeries::go_on_after_restart() {
    continues_ = false;
    bytes_of_closed_ = file_bytes_.value();
    // The recorder before may have died between making a file and counting it.
    for (std::size_t directory = 0; directory < directories_.size(); ++directory) {
        while (exists(directories_.folder(directory) / (next_name() + std::string{unfinished_suffix}))) {
            ++files_;
        }
    }
}

std::string FileSeries::next_name() const { return fmt::format("{}.{:04}.daq", context_.name(), files_.value()); }

FileSeries::~FileSeries() {
    try {
        note_failures();
        for (auto& open : std::exchange(open_, {})) {
            close(std::move(open.part));
        }
        collect(0);
        file_bytes_.set(bytes_written());
    } catch (const std::exception& error) {
        context_.report(Effect::failure, error.what());
    }
}

std::shared_ptr<PartFile> FileSeries::current() {
    if (open_.empty() || open_.back().part->is_retired()) {
        close_unused();
        open_next();
    }
    return open_.back().part;
}

std::shared_ptr<PartFile> FileSeries::with_room(std::uint64_t bytes, bool counts) {
    if (!open_.empty() && !open_.back().part->takes(bytes, counts)) {
        retire();
    }
    return current();
}

void FileSeries::retire() {
    if (!open_.empty()) {
        open_.back().part->retire();
    }
}

void FileSeries::break_off() {
    retire();
    continues_ = false;
}

void FileSeries::open_next() {
    description_.set("part", files_.value());
    description_.set("continues", continues_);
    const std::string name = next_name();
    std::shared_ptr<PartFile> part;
    while (!part) {
        const std::size_t directory = pick_directory();
        try {
            part = std::make_shared<PartFile>(directories_.folder(directory) / name, description_.dump(), options_.io,
                                              options_.limits, directory);
        } catch (const Error& error) {
            note_write_error(directory, error.what());
            directories_.give_up(directory);
        }
    }
    open_.push_back({part});
    ++files_;
    continues_ = true;
    first_data_at_.reset();
    limit_preallocation(*part);
    background_.push_back(std::async(std::launch::async, sync_names, directories_.folder(part->directory())));
    context_.log().info("writes {}", part->file().path().string());
    if (!part->file().fallback().empty() && !std::exchange(told_of_fallback_, true)) {
        context_.report(Effect::none, "uses plain writes, which cost more CPU: " + part->file().fallback());
    }
}

std::size_t FileSeries::pick_directory() {
    if (const auto directory = directories_.next()) {
        return *directory;
    }
    if (const auto directory = directories_.last_resort()) {
        end_run();
        return *directory;
    }
    throw no_place();
}

Error FileSeries::no_place() const {
    return last_write_error_.empty() ? Error{"cannot go on, as {}", directories_.describe()}
                                     : Error{"{}. It has no other directory to go on in", last_write_error_};
}

void FileSeries::end_run() {
    if (!std::exchange(out_of_space_, true)) {
        context_.report(Effect::failure, fmt::format(R"(ends the run, as {}. Make room, or add a "directory")",
                                                     directories_.describe()));
    }
}

void FileSeries::note_failures() {
    for (auto& [part, failure_noted] : open_) {
        if (part->failure().empty() || std::exchange(failure_noted, true)) {
            continue;
        }
        note_write_error(part->directory(), part->failure());
        const int error = part->file().error();
        // A limit on the size of a file is no fault of the disk, as long as something fits.
        if (error != EFBIG || !part->file().is_written(0)) {
            directories_.give_up(part->directory());
        }
        if (error != EFBIG && error != ENOSPC && error != EDQUOT) {
            context_.report(Effect::loss,
                            fmt::format("{} may be damaged. Check it with `daq verify`", part->file().path().string()));
        }
    }
}

void FileSeries::note_write_error(std::size_t directory, std::string_view message) {
    ++write_errors_;
    last_write_error_ = message;
    context_.raise_alarm(fmt::format("write error in directory {}", directory), message);
    context_.report(Effect::none, message);
}

void FileSeries::tend(Duration timeout) {
    for (const auto& open : open_) {
        open.part->reap(open.part->file().idle() ? Duration{} : std::exchange(timeout, {}));
    }
    note_failures();
    watch_age();
    file_bytes_.set(bytes_written());
    if (file_bytes_.value() >= next_look_at_bytes_ || Clock::now() >= next_look_) {
        watch_space();
    }
}

void FileSeries::watch_age() {
    if (!options_.longest || open_.empty() || !open_.back().part->has_data()) {
        return;
    }
    first_data_at_ = first_data_at_.value_or(context_.elapsed());
    if (context_.elapsed() - *first_data_at_ >= *options_.longest) {
        retire();
    }
}

void FileSeries::watch_space() {
    for (std::size_t directory = 0; directory < directories_.size(); ++directory) {
        std::uint64_t spare = 0;
        for (const auto& open : open_) {
            spare += open.part->directory() == directory ? open.part->file().spare_bytes() : 0;
        }
        directories_.measure(directory, spare);
    }
    const std::uint64_t room = directories_.room();
    next_look_ = Clock::now() + look_period;
    next_look_at_bytes_ = PartFile::unlimited;
    room_bytes_.set(room);
    seconds_until_full_.set(forecast_.seconds_left(Clock::now(), room, bytes_written()));
    for (const auto& open : open_) {
        const std::size_t directory = open.part->directory();
        limit_preallocation(*open.part);
        if (directories_.room(directory) > 0 || open.part->is_retired()) {
            continue;
        }
        if (room == 0) {
            end_run();
        }
        if (room > 0 || !directories_.has_reserve(directory)) {
            open.part->retire();
        }
    }
}

void FileSeries::limit_preallocation(PartFile& part) {
    // What is set aside must not take the disk below the floor, nor look to another recorder as if it had.
    const std::uint64_t share = directories_.room(part.directory()) / 8;
    part.file().preallocate_at_most(
        std::min(share, saturating_subtract(options_.limits.bytes, part.file().bytes_appended())));
    next_look_at_bytes_ = std::min(next_look_at_bytes_, bytes_written() + share + 1);
}

void FileSeries::close_unused() {
    note_failures();
    for (auto open = open_.begin(); open != open_.end();) {
        if (open->part->is_retired() && open->part.use_count() == 1) {
            auto part = std::move(open->part);
            open = open_.erase(open);
            close(std::move(part));
        } else {
            ++open;
        }
    }
    collect(most_in_background);
}

void FileSeries::close(std::shared_ptr<PartFile> part) {
    const std::uint64_t written = part->file().bytes_written();
    bytes_of_closed_ += written;
    background_.push_back(std::async(std::launch::async, [written, given = std::move(part)]() mutable {
        const auto closing = std::move(given);  // Taking the file apart is slow too.
        if (!closing->failure().empty()) {
            closing->file().forget_unwritten();
        }
        closing->file().close();
        return closing->file().bytes_written() - written;
    }));
}

void FileSeries::collect(std::size_t most_left) {
    while (background_.size() > most_left ||
           (!background_.empty() && background_.front().wait_for(Duration{}) == std::future_status::ready)) {
        try {
            bytes_of_closed_ += background_.front().get();
        } catch (const Error& error) {
            const auto text =
                fmt::format("{}. That file is not closed: `daq recover` makes a sound copy", error.what());
            ++write_errors_;
            context_.raise_alarm("file not closed", text);
            context_.report(Effect::loss, text);
        }
        background_.pop_front();
    }
}

void FileSeries::sync_soon() {
    for (const auto& open : open_) {
        open.part->file().sync_soon();
    }
}

bool FileSeries::idle() const {
    return std::ranges::all_of(open_, [](const Open& open) { return open.part->file().idle(); });
}

std::uint64_t FileSeries::bytes_written() const {
    std::uint64_t bytes = bytes_of_closed_;
    for (const auto& open : open_) {
        bytes += open.part->file().bytes_written();
    }
    return bytes;
}

}  // namespace daqling
