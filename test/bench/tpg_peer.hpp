#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "test/bench/tpg_rig.hpp"

namespace daqling::bench {

/// Another hit finder, as a program. docs/processing-speed.md says what it must do.
class TpgPeer {
public:
    TpgPeer(std::string program, const FrameRing& frames) : program_{std::move(program)}, file_{File::anonymous()} {
        for (std::size_t index = 0; index < frames.rows() * plane_streams; ++index) {
            file_.write_at(index * frames.layout().bytes, frames.at(index));
        }
    }

    [[nodiscard]] std::string name() const { return std::filesystem::path{program_}.filename(); }

    /// In Gb/s.
    [[nodiscard]] double measure(const std::string& filter, std::uint64_t our_hits) const {
        std::vector<std::string> words{program_, fmt::format("/proc/{}/fd/{}", ::getpid(), file_.descriptor()), filter,
                                       std::to_string(bench_threshold)};
        std::istringstream answer{output_of(words)};
        double seconds = 0;
        double hits = 0;
        if (!(answer >> seconds >> hits) || seconds <= 0) {
            throw Error{"{} must print the seconds that it took and the number of hits", program_};
        }
        if (std::abs(hits / static_cast<double>(our_hits) - 1) > 0.02) {
            throw Error{"{} found {} hits, where there are {}: it does not do the same work", program_, hits, our_hits};
        }
        return static_cast<double>(file_.size()) * 8 / 1e9 / seconds;
    }

private:
    static std::string output_of(std::vector<std::string>& words) {
        std::vector<char*> arguments;
        arguments.reserve(words.size() + 1);
        for (auto& word : words) {
            arguments.push_back(word.data());
        }
        arguments.push_back(nullptr);
        const File output = File::anonymous();
        posix_spawn_file_actions_t actions{};
        ::posix_spawn_file_actions_init(&actions);
        ::posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
        pid_t pid = 0;
        const int error = ::posix_spawn(&pid, arguments.front(), &actions, nullptr, arguments.data(), environ);
        ::posix_spawn_file_actions_destroy(&actions);
        if (int status = 0; error != 0 || ::waitpid(pid, &status, 0) != pid || status != 0) {
            throw Error{"{} failed{}", words.front(), error != 0 ? ": " + system_message(error) : ""};
        }
        std::string text(output.size(), '\0');
        text.resize(output.read_at(0, std::as_writable_bytes(std::span{text})));
        return text;
    }

    std::string program_;
    File file_;
};

}  // namespace daqling::bench
