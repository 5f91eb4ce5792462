#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// The types of module that can be used: plug-ins, loaded at first use, and classes of the application itself.
class Registry {
public:
    /// Looks in the folders of `DAQLING_MODULE_PATH`, then among the modules that come with the framework.
    Registry();

    /// Looks there before anywhere else.
    void add_folder(const std::filesystem::path& folder);
    [[nodiscard]] const std::vector<std::filesystem::path>& folders() const { return folders_; }

    template <typename Class>
    void add(const std::string& name) {
        const std::scoped_lock lock{mutex_};
        types_.insert_or_assign(name, make_module_type<Class>(name));
    }

    /// In alphabetical order.
    [[nodiscard]] std::vector<std::string> names() const;
    /// Null if there is no such type. Throws if its plug-in cannot be loaded.
    [[nodiscard]] const ModuleType* find(const std::string& name) const;
    /// Throws, with the nearest name, if there is no such type.
    [[nodiscard]] const ModuleType& at(const std::string& name) const;

private:
    std::vector<std::filesystem::path> folders_;
    mutable std::mutex mutex_;
    mutable std::map<std::string, ModuleType> types_;
};

}  // namespace daqling
