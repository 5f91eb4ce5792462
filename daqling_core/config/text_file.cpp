#include "daqling_core/config/text_file.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <optional>

#include "daqling_core/platform/error.hpp"
#include "daqling_core/platform/file.hpp"

namespace daqling {
namespace {

constexpr int seconds_for_a_writer = 3;

/// Opening a named pipe would wait for ever for a writer. One that has come may take its time.
std::string read_bytes(const std::filesystem::path& path) {
    const File file{path, O_RDONLY | O_NONBLOCK};
    pollfd input{.fd = file.descriptor(), .events = POLLIN, .revents = 0};
    const bool is_silent = ::poll(&input, 1, 1000 * seconds_for_a_writer) == 0;
    (void)::fcntl(file.descriptor(), F_SETFL, 0);
    std::string bytes;
    std::array<char, 65536> block{};
    while (const auto count = ::read(file.descriptor(), block.data(), block.size())) {
        if (count > 0) {
            bytes.append(block.data(), static_cast<std::size_t>(count));
        } else if (errno != EINTR) {
            throw Error{"cannot read {}: {}", path.string(), system_message()};
        }
        if (bytes.size() > max_text_file_bytes) {
            throw Error{"{} is larger than {} MiB, the limit for a text file", path.string(),
                        max_text_file_bytes >> 20U};
        }
    }
    if (is_silent && bytes.empty()) {
        throw Error{"{} is a pipe, and nothing was written to it in {} s", path.string(), seconds_for_a_writer};
    }
    return bytes;
}

std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
    iconv_t opened = ::iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(opened) == -1) {
        return std::nullopt;
    }
    const std::unique_ptr<void, int (*)(iconv_t)> converter{opened, ::iconv_close};
    std::string text(3 * bytes.size(), '\0');
    char* in = bytes.data();
    char* out = text.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = text.size();
    if (::iconv(converter.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1)) {
        return std::nullopt;
    }
    text.resize(text.size() - out_left);
    return text;
}

std::optional<std::string> decode(const std::string& bytes) {
    // Without a mark, UTF-16 shows in the zero half of the first character, which is ASCII in every file of ours.
    if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0')) {
        return to_utf8(bytes, "UTF-16LE");
    }
    if (bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0')) {
        return to_utf8(bytes, "UTF-16BE");
    }
    auto text = to_utf8(bytes, "UTF-8");
    return text ? text : to_utf8(bytes, "WINDOWS-1252");
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
    const auto decoded = decode(read_bytes(path));
    if (!decoded || decoded->find('\0') != std::string::npos) {
        throw Error{"{} is not a text file in UTF-8, UTF-16 or Windows-1252. Save it as plain text", path.string()};
    }
    std::string_view rest = *decoded;
    while (rest.starts_with("\uFEFF")) {
        rest.remove_prefix(3);
    }
    if (rest.ends_with('\x1A')) {  // The end-of-file mark that `copy` leaves on Windows.
        rest.remove_suffix(1);
    }
    std::string text;
    text.reserve(rest.size());
    for (std::size_t i = 0; i < rest.size(); ++i) {
        if (rest[i] != '\r') {
            text += rest[i];
        } else if (!rest.substr(i + 1).starts_with('\n')) {
            text += '\n';
        }
    }
    return text;
}

}  // namespace daqling
