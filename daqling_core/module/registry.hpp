#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// The types of module that can be used: plug-ins, loaded at first use, and classes of the application itself.
/// A copy has what was added to the original, and loads plug-ins anew.
class Registry {
public:
    /// Makes the type `name` from its file.
    using Loader = std::function<ModuleType(const std::filesystem::path& file, const std::string& name)>;

    /// Looks in the folders of `DAQLING_MODULE_PATH`, then among the modules that come with the framework.
    Registry();

    /// Looks there before anywhere else.
    void add_folder(const std::filesystem::path& folder);
    [[nodiscard]] const std::vector<std::filesystem::path>& folders() const { return folders_; }
    /// For the files of a language, by their suffix, such as ".py".
    void add_loader(const std::string& suffix, Loader loader) { loaders_[suffix] = std::move(loader); }

    /// The class's constructor gets `more` after its context. They are copied: use `std::ref` to share one.
    template <typename Class, typename... More>
    void add(const std::string& name, const More&... more) {
        add(make_module_type<Class>(name, more...));
    }
    void add(ModuleType type);

    /// In alphabetical order.
    [[nodiscard]] std::vector<std::string> names() const;
    /// Null if there is no such type. Throws if its plug-in cannot be loaded.
    [[nodiscard]] const ModuleType* find(const std::string& name) const;
    /// Throws, with the nearest name, if there is no such type.
    [[nodiscard]] const ModuleType& at(const std::string& name) const;

private:
    struct Loaded {
        Loaded() = default;
        Loaded(const Loaded& /*other*/) {}
        Loaded& operator=(const Loaded& other);

        std::mutex mutex;
        std::map<std::string, ModuleType> types;
    };

    std::vector<std::filesystem::path> folders_;
    std::map<std::string, Loader> loaders_;
    std::map<std::string, std::shared_ptr<const ModuleType>> added_;
    mutable Loaded loaded_;
};

}  // namespace daqling
