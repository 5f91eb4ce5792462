#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "daqling_core/module/module.hpp"

namespace daqling {
namespace {

/// Passes records on, and goes wrong in a chosen way for as long as a file exists.
class Troublemaker : public Module {
public:
    struct Settings {
        std::string trouble;
        std::filesystem::path while_exists = "/";
    };

    static void describe(Description<Settings>& module) {
        module.setting("trouble", &Settings::trouble, "What goes wrong.")
            .required()
            .one_of({"throw_in_start", "throw", "exit", "hang", "hoard", "end_early", "hang_in_stop"});
        module.setting("while_exists", &Settings::while_exists, "Without this file, all is well.");
    }

    Troublemaker(const Settings& settings, Context& context)
        : trouble_{exists(settings.while_exists) ? settings.trouble : ""}, input_{context.inputs().front()} {
        if (trouble_ == "throw_in_start") {
            throw std::runtime_error{"the high voltage is off"};
        }
        if (trouble_ == "hoard") {
            input_.hold_from(input_.position());
        }
    }

    Progress step(Context& context) override {
        while (const Record* record = input_.peek()) {
            if (record->is_data() && record->sequence == 100) {
                if (trouble_ == "end_early") {
                    return Progress::done();
                }
                go_wrong();
            }
            context.output().write(*record);
            input_.pop(*record);
        }
        if (trouble_ == "hang_in_stop" && context.stopping()) {
            (void)std::signal(SIGTERM, SIG_IGN);
            std::this_thread::sleep_for(std::chrono::minutes{5});
        }
        return input_.ended() ? Progress::done() : Progress::idle();
    }

private:
    void go_wrong() const {
        if (trouble_ == "throw") {
            throw std::runtime_error{"packet 100 is cursed"};
        }
        if (trouble_ == "exit") {
            (void)std::fputs("out of liquid argon\n", stderr);
            std::_Exit(7);
        }
        if (trouble_ == "hang") {
            std::this_thread::sleep_for(std::chrono::minutes{5});
        }
    }

    std::string trouble_;
    Input& input_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Troublemaker, "troublemaker")
