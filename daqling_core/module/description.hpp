#pragma once

#include <any>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/module/setting_types.hpp"

namespace daqling {

class Context;
class Module;
class Planner;

/// One declared setting. Its checks, its help text and its place in the reference all come from here.
class Setting {
public:
    using Assign = std::function<void(std::any& settings, const Value& value)>;
    using Get = std::function<Value(const std::any& settings)>;

    Setting(std::string name, std::string type, std::string help, Assign assign, Get get);

    Setting& required();
    /// For a path.
    Setting& existing_file();
    /// Bounds on a number, a size in bytes, a wall time in seconds, or a count of ticks.
    Setting& at_least(double least);
    Setting& at_most(double most);
    Setting& one_of(std::vector<std::string> choices);
    /// For a `std::optional`: the word that stands for its being empty.
    Setting& or_word(std::string word);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const std::string& type() const { return type_; }
    [[nodiscard]] bool is_required() const { return required_; }

    /// Checks `value` and stores it in `settings`. Throws `Invalid`.
    void read(const Value& value, std::any& settings) const;
    [[nodiscard]] Value write(const std::any& settings) const;
    [[nodiscard]] Value describe(const std::any& defaults) const;

private:
    std::string name_;
    std::string type_;
    std::string help_;
    Assign assign_;
    Get get_;
    bool required_ = false;
    bool existing_file_ = false;
    std::optional<double> least_;
    std::optional<double> most_;
    std::vector<std::string> choices_;
    std::string word_;
};

/// Some declared settings: those of a module, or the arguments of a command. The `std::any` holds their structure.
struct Declarations {
    std::deque<Setting> settings;
    std::any defaults;

    /// What `given` says, on top of the defaults. Faults are noted as those of `subject`, which has such `things`.
    [[nodiscard]] std::any read(const Value& given, const std::string& subject, std::string_view thing,
                                Diagnostics& diagnostics) const;
    /// Every setting, with paths made absolute and formats written out.
    [[nodiscard]] Value write_settings(const std::any& values) const;
    [[nodiscard]] Value describe_settings() const;
};

/// Something that a running module can be told to do.
struct Command : Declarations {
    std::string name;
    std::string help;
    std::function<std::string(Module&, const std::any& arguments)> run;

    /// Throws, with every fault.
    [[nodiscard]] std::any read_arguments(const Value& given) const;
};

/// All that the framework knows of a type of module.
struct ModuleType : Declarations {
    std::string name;
    std::string summary;
    std::vector<Content> accepts;  ///< Empty for a source.
    bool allows_sampling = true;
    bool has_output = true;
    bool can_run_in_line = false;
    /// The program, with its first arguments, that takes the place of `daq-node` for it. Empty for C++.
    std::vector<std::string> host_program;
    std::deque<Command> commands;
    std::function<void(const std::any&, Planner&)> plan;
    /// Empty unless the type has a `Resource`.
    std::function<std::any(const std::any&)> acquire;
    std::function<std::unique_ptr<Module>(const std::any&, Context&)> create;

    /// The settings that `given` says, on top of the defaults. Faults are noted as those of `module`.
    [[nodiscard]] std::any read_settings(const Value& given, const std::string& module, Diagnostics& diagnostics) const;
    /// Throws, with the nearest name, if it has none such.
    [[nodiscard]] const Command& command(const std::string& wanted) const;
    /// The type's entry in the reference.
    [[nodiscard]] Value describe() const;
};

template <typename Settings>
class Declarer {
public:
    explicit Declarer(Declarations& declarations) : declarations_{declarations} {}

    /// Declares a setting. Its default is the member's initial value.
    template <typename T, typename Owner>
    Setting& setting(std::string name, T Owner::* member, std::string help) {
        return declarations_.settings.emplace_back(
            std::move(name), SettingType<T>::name(), std::move(help),
            [member](std::any& settings, const Value& value) {
                std::any_cast<Settings&>(settings).*member = SettingType<T>::read(value);
            },
            [member](const std::any& settings) {
                return SettingType<T>::write(std::any_cast<const Settings&>(settings).*member);
            });
    }

private:
    Declarations& declarations_;
};

/// What a module's static `describe` fills in.
template <typename Settings>
class Description : public Declarer<Settings> {
public:
    explicit Description(ModuleType& type) : Declarer<Settings>{type}, type_{type} {}

    void summary(std::string text) { type_.summary = std::move(text); }

    /// The inputs that it takes. Unless this is called: fragments, hits and decisions.
    void accepts(std::vector<Content> contents) { type_.accepts = std::move(contents); }

    /// Refuses sampling inputs.
    void needs_every_record() { type_.allows_sampling = false; }

    /// Declares a command, whose arguments are then declared as settings are. The handler is called between two steps,
    /// and returns its answer. To refuse, it throws `Error`, which reaches the caller and does not fail the run.
    template <typename Class, typename Arguments>
    Declarer<Arguments> command(std::string name, std::string (Class::*handler)(const Arguments&), std::string help) {
        Command& declared = type_.commands.emplace_back();
        declared.name = std::move(name);
        declared.help = std::move(help);
        declared.defaults = std::make_any<Arguments>();
        declared.run = [handler](Module& module, const std::any& arguments) {
            return (static_cast<Class&>(module).*handler)(std::any_cast<const Arguments&>(arguments));
        };
        return Declarer<Arguments>{declared};
    }

private:
    ModuleType& type_;
};

}  // namespace daqling
