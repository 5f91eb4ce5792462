#include "daqling_core/module/plugin_file.hpp"

#include <boost/dll/shared_library.hpp>
#include <fstream>

#include "daqling_core/module/module.hpp"
#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

/// Loading another version's code could crash, or fail over a symbol that says nothing to the user.
void check_label(const std::filesystem::path& file) {
    constexpr std::string_view first_words = "daqling plug-in for ";
    constexpr std::size_t longest_label = 100;
    std::ifstream stream{file, std::ios::binary};
    if (!stream) {
        throw Error{"cannot read the plug-in {}: {}", file.string(), system_message()};
    }
    std::string window;
    for (std::string piece(64U << 10U, '\0'); stream;) {
        stream.read(piece.data(), static_cast<std::streamsize>(piece.size()));
        window.erase(0, window.size() - std::min(window.size(), longest_label));
        window.append(piece, 0, static_cast<std::size_t>(stream.gcount()));
        const auto at = window.find(first_words);
        if (const auto end = window.find('\0', at); end != std::string::npos) {
            const auto built_for = window.substr(at + first_words.size(), end - at - first_words.size());
            if (built_for != DAQLING_INTERFACE) {
                throw Error{"the plug-in {} was built for daqling-core {}, and this is {}. Build it again.",
                            file.string(), built_for, DAQLING_INTERFACE};
            }
            return;
        }
    }
    throw Error{"{} is no plug-in of daqling-core. Does its source have DAQLING_MODULE?", file.string()};
}

}  // namespace

ModuleType load_plugin(const std::filesystem::path& file, const std::string& name) {
    check_label(file);
    const Plugin* plugin = nullptr;
    try {
        // Never unloaded: an exception or a setting of the plug-in's own types may outlive the registry.
        const auto mode = static_cast<boost::dll::load_mode::type>(RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
        plugin = &boost::dll::shared_library{file, mode}.get<const Plugin>("daqling_plugin");
    } catch (const std::system_error& error) {
        throw Error{"cannot load the plug-in {}: {}", file.string(), error.what()};
    }
    ModuleType type = plugin->make_type();
    if (type.name != name) {
        throw Error{R"(the plug-in {} holds the type "{}". Give the file that name.)", file.string(), type.name};
    }
    return type;
}

}  // namespace daqling
