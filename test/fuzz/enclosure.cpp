#include "test/fuzz/enclosure.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "test/bench/temporary_folder.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

void leave_the_network() {
    const auto user = ::getuid();
    const auto group = ::getgid();
    if (::unshare(CLONE_NEWNET) != 0) {
        if (::unshare(CLONE_NEWNET | CLONE_NEWUSER) != 0) {
            fmt::print(stderr, "The fuzzers run only in a network namespace of their own, which is refused: {}\n",
                       system_message());
            std::_Exit(no_enclosure);
        }
        std::ofstream{"/proc/self/setgroups"} << "deny";
        std::ofstream{"/proc/self/uid_map"} << fmt::format("{0} {0} 1", user);
        std::ofstream{"/proc/self/gid_map"} << fmt::format("{0} {0} 1", group);
    }
    ifreq loopback{};
    std::ranges::copy(std::string_view{"lo"}, std::begin(loopback.ifr_name));
    loopback.ifr_flags = IFF_UP;
    const File socket = File::adopt(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
    require(::ioctl(socket.descriptor(), SIOCSIFFLAGS, &loopback) == 0, "loopback does not come up");
}

void refuse_far_path(std::string_view text) {
    if (text.starts_with('/') || text.starts_with('~') || text.find("..") != std::string_view::npos) {
        throw Error{"that may lead out of the scratch folder"};
    }
}

}  // namespace

void enclose() {
    leave_the_network();
    // Rings are files too.
    const rlimit largest_file{64U << 20U, 64U << 20U};
    require(::setrlimit(RLIMIT_FSIZE, &largest_file) == 0 && std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    scratch();
}

const std::filesystem::path& scratch() {
    static const TemporaryFolder folder;
    return folder.path();
}

std::filesystem::path put(const std::filesystem::path& name, std::string_view content) {
    auto path = scratch() / name;
    File{path, O_WRONLY | O_CREAT | O_TRUNC}.write_at(0, as_bytes(content));
    return path;
}

std::filesystem::path emptied(const std::filesystem::path& name) {
    auto path = scratch() / name;
    remove_all(path);
    create_directory(path);
    return path;
}

void refuse_far_paths(const Value& value) {
    if (value.is_text()) {
        refuse_far_path(value.as_text());
    } else if (value.is_list()) {
        std::ranges::for_each(value.as_list(), refuse_far_paths);
    } else if (value.is_object()) {
        for (const auto& [key, member] : value.as_object()) {
            refuse_far_path(key);
            refuse_far_paths(member);
        }
    }
}

}  // namespace daqling::fuzz
