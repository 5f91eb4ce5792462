#include "daqling_core/platform/child_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

constexpr std::size_t longest_tail = 500;

std::vector<char*> pointers_to(std::vector<std::string>& words) {
    std::vector<char*> pointers;
    std::ranges::transform(words, std::back_inserter(pointers), [](std::string& word) { return word.data(); });
    pointers.push_back(nullptr);
    return pointers;
}

/// The child inherits no descriptor but these, and no ignored or blocked signal.
struct SpawnSettings {
    SpawnSettings(const File& input, const File& output, const std::filesystem::path& directory) {
        ::posix_spawn_file_actions_init(&files);
        ::posix_spawn_file_actions_adddup2(&files, input.descriptor(), STDIN_FILENO);
        ::posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDOUT_FILENO);
        ::posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDERR_FILENO);
        ::posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
        if (!directory.empty()) {
            ::posix_spawn_file_actions_addchdir_np(&files, directory.c_str());
        }
        ::posix_spawnattr_init(&attributes);
        sigset_t signals{};
        ::sigemptyset(&signals);
        ::posix_spawnattr_setsigmask(&attributes, &signals);
        ::sigfillset(&signals);
        ::posix_spawnattr_setsigdefault(&attributes, &signals);
        ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    }
    SpawnSettings(const SpawnSettings&) = delete;
    SpawnSettings& operator=(const SpawnSettings&) = delete;
    ~SpawnSettings() {
        ::posix_spawn_file_actions_destroy(&files);
        ::posix_spawnattr_destroy(&attributes);
    }

    posix_spawn_file_actions_t files{};
    posix_spawnattr_t attributes{};
};

}  // namespace

std::optional<std::filesystem::path> find_program(const std::string& name) {
    const char* path = ::secure_getenv("PATH");
    std::istringstream folders{name.find('/') != std::string::npos ? "." : (path != nullptr ? path : "/usr/bin:/bin")};
    for (std::string folder; std::getline(folders, folder, ':');) {
        std::error_code ignored;
        auto candidate = std::filesystem::path{folder} / name;
        if (is_regular_file(candidate, ignored) && ::access(candidate.c_str(), X_OK) == 0) {
            return candidate;
        }
    }
    return std::nullopt;
}

ChildProcess::ChildProcess(Options options) {
    // A file, as a pipe would block if the child did not read it.
    const File input = File::anonymous();
    input.write_at(0, std::as_bytes(std::span{options.input}));
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw Error{"cannot make a pipe: {}", system_message()};
    }
    output_ = File::adopt(ends[0], "a pipe");
    const File childs_end = File::adopt(ends[1], "a pipe");
    (void)::fcntl(output_.descriptor(), F_SETFL, O_NONBLOCK);

    const auto added = options.environment;
    for (char** each = environ; *each != nullptr; ++each) {
        const std::string_view entry{*each};
        const auto name = entry.substr(0, entry.find('=') + 1);
        if (std::ranges::none_of(added, [&](const std::string& own) { return own.starts_with(name); })) {
            options.environment.emplace_back(entry);
        }
    }
    const SpawnSettings settings{input, childs_end, options.directory};
    const int error = ::posix_spawnp(&pid_, options.command.front().c_str(), &settings.files, &settings.attributes,
                                     pointers_to(options.command).data(), pointers_to(options.environment).data());
    if (error != 0) {
        throw Error{"cannot run {}: {}", options.command.front(), system_message(error)};
    }
}

ChildProcess::~ChildProcess() {
    if (pid_ != 0) {
        ::kill(-pid_, SIGKILL);
        while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
        }
    }
}

bool ChildProcess::poll() {
    // It stays 0 in a program that has the kernel reap its children.
    int status = 0;
    if (pid_ != 0 && ::waitpid(pid_, &status, WNOHANG) != 0) {
        pid_ = 0;
        if (WIFSIGNALED(status)) {
            failure_ = fmt::format("signal {}", WTERMSIG(status));
        } else if (WEXITSTATUS(status) != 0) {
            failure_ = fmt::format("exit status {}", WEXITSTATUS(status));
        }
    }
    std::array<char, 65536> bytes{};  // All that a pipe holds.
    if (const auto length = ::read(output_.descriptor(), bytes.data(), bytes.size()); length > 0) {
        tail_.append(bytes.data(), static_cast<std::size_t>(length));
        tail_.erase(0, tail_.size() - std::min(tail_.size(), longest_tail));
    }
    return pid_ == 0;
}

std::string ChildProcess::last_words() const {
    const std::string trimmed = tail_.substr(0, tail_.find_last_not_of(" \r\n") + 1);
    return trimmed.substr(trimmed.find_last_of("\r\n") + 1);
}

}  // namespace daqling
