#include "daqling_core/module/registry.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "daqling_core/config/json.hpp"
#include "daqling_core/module/hatch_modules.hpp"
#include "daqling_core/module/plugin_file.hpp"
#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

/// A type is a name, never a path. A file whose name begins with `_` is for others to use, and is no type.
bool is_plain(const std::string& name) {
    return !name.starts_with('_') &&
           std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

ModuleType refuse_python(const std::filesystem::path& file, const std::string& /*name*/) {
    throw Error{"{} is written in Python, which only `daq` and Python's `daqling.System` can run", file.string()};
}

}  // namespace

Registry::Loaded& Registry::Loaded::operator=(const Loaded& other) {
    if (this != &other) {
        types.clear();
    }
    return *this;
}

Registry::Registry() : loaders_{{".so", load_plugin}, {".py", refuse_python}} {
    add_hatch_modules(*this, nullptr);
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

void Registry::add(ModuleType type) {
    auto& entry = added_[type.name];
    entry = std::make_shared<const ModuleType>(std::move(type));
}

std::vector<std::string> Registry::names() const {
    std::set<std::string> found;
    for (const auto& [name, type] : added_) {
        found.insert(name);
    }
    for (const auto& folder : folders_) {
        std::error_code ignored;
        for (const auto& entry : std::filesystem::directory_iterator{folder, ignored}) {
            if (loaders_.contains(entry.path().extension()) && is_plain(entry.path().stem())) {
                found.insert(entry.path().stem());
            }
        }
    }
    return {found.begin(), found.end()};
}

const ModuleType* Registry::find(const std::string& name) const {
    if (const auto added = added_.find(name); added != added_.end()) {
        return added->second.get();
    }
    if (!is_plain(name)) {
        return nullptr;
    }
    std::unique_lock lock{loaded_.mutex};
    if (const auto known = loaded_.types.find(name); known != loaded_.types.end()) {
        return &known->second;
    }
    lock.unlock();  // A loader may wait for a lock of its language.
    for (const auto& folder : folders_) {
        for (const auto& [suffix, load] : loaders_) {
            const auto file = folder / (name + suffix);
            if (std::error_code ignored; std::filesystem::exists(file, ignored)) {
                ModuleType type = load(file, name);
                lock.lock();
                return &loaded_.types.try_emplace(name, std::move(type)).first->second;
            }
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
