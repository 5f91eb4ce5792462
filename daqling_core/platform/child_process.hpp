#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/platform/file.hpp"

namespace daqling {

/// The executable file that a command's first word names: a path, or a name on the PATH.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// A program that runs beside this one, without a shell, in a session of its own. Nothing here waits for it.
/// If it is still running when this object ends, it is killed, with its children.
class ChildProcess {
public:
    struct Options {
        std::vector<std::string> command;
        std::filesystem::path directory;       ///< Empty for this process's own.
        std::vector<std::string> environment;  ///< NAME=VALUE, besides this process's own.
        std::string input;
    };

    explicit ChildProcess(Options options);
    ChildProcess(const ChildProcess&) = delete;
    ChildProcess& operator=(const ChildProcess&) = delete;
    ~ChildProcess();

    /// Takes in what it has printed. Returns whether it has ended.
    bool poll();
    /// Once it has ended: empty for exit status 0, else such as "exit status 7".
    [[nodiscard]] const std::string& failure() const { return failure_; }
    /// The last line that it has printed, on either stream.
    [[nodiscard]] std::string last_words() const;

private:
    pid_t pid_ = 0;
    File output_;
    std::string tail_;
    std::string failure_;
};

}  // namespace daqling
