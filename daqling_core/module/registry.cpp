#include "daqling_core/module/registry.hpp"

#include <algorithm>
#include <boost/dll/shared_library.hpp>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "daqling_core/config/json.hpp"
#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

/// A type is a name, never a path.
bool is_plain(const std::string& name) {
    return std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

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

}  // namespace

Registry::Registry() {
    const char* path = ::secure_getenv("DAQLING_MODULE_PATH");
    std::istringstream list{path != nullptr ? path : ""};
    for (std::string folder; std::getline(list, folder, ':');) {
        if (!folder.empty()) {
            folders_.push_back(std::filesystem::absolute(folder));
        }
    }
    folders_.push_back(installation_prefix() / "lib/daqling");
}

void Registry::add_folder(const std::filesystem::path& folder) {
    folders_.insert(folders_.begin(), std::filesystem::absolute(folder));
}

std::vector<std::string> Registry::names() const {
    const std::scoped_lock lock{mutex_};
    std::set<std::string> found;
    for (const auto& [name, type] : types_) {
        found.insert(name);
    }
    for (const auto& folder : folders_) {
        std::error_code ignored;
        for (const auto& entry : std::filesystem::directory_iterator{folder, ignored}) {
            if (entry.path().extension() == ".so") {
                found.insert(entry.path().stem());
            }
        }
    }
    return {found.begin(), found.end()};
}

const ModuleType* Registry::find(const std::string& name) const {
    const std::scoped_lock lock{mutex_};
    if (const auto known = types_.find(name); known != types_.end()) {
        return &known->second;
    }
    if (!is_plain(name)) {
        return nullptr;
    }
    for (const auto& folder : folders_) {
        const auto file = folder / (name + ".so");
        if (std::error_code ignored; std::filesystem::exists(file, ignored)) {
            return &types_.emplace(name, load_plugin(file, name)).first->second;
        }
    }
    return nullptr;
}

const ModuleType& Registry::at(const std::string& name) const {
    const ModuleType* type = find(name);
    if (type == nullptr) {
        // A build leaves such a note for a type that it has left out.
        for (const auto& folder : folders_) {
            if (std::string note; is_plain(name) && std::getline(std::ifstream{folder / (name + ".missing")}, note)) {
                throw Error{"this build has no {}. {}", name, note};
            }
        }
        throw Error{"there is no type of module {}.{}", Value{name}.brief(), suggest(name, names())};
    }
    return *type;
}

}  // namespace daqling
