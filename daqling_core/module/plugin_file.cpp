#include "daqling_core/module/plugin_file.hpp"

#include <boost/dll/shared_library.hpp>

#include "daqling_core/module/module.hpp"
#include "daqling_core/platform/installation.hpp"

namespace daqling {

ModuleType load_plugin(const std::filesystem::path& file, const std::string& name) {
    const Plugin* plugin = nullptr;
    try {
        // Never unloaded: an exception or a setting of the plug-in's own types may outlive the registry.
        const auto mode = static_cast<boost::dll::load_mode::type>(RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
        plugin = &boost::dll::shared_library{file, mode}.get<const Plugin>("daqling_plugin");
    } catch (const std::system_error& error) {
        throw Error{"cannot load the plug-in {}: {}", file.string(), error.what()};
    }
    if (plugin->version != version()) {
        throw Error{"the plug-in {} was built for daqling-core {}, and this is {}. Build it again.", file.string(),
                    plugin->version, version()};
    }
    ModuleType type = plugin->make_type();
    if (type.name != name) {
        throw Error{R"(the plug-in {} holds the type "{}". Give the file that name.)", file.string(), type.name};
    }
    return type;
}

}  // namespace daqling
