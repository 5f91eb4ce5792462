#include "daqling_core/embedding/system.hpp"

#include <cstdio>

#include "daqling_core/embedding/embedded.hpp"
#include "daqling_core/platform/blocked_signals.hpp"

namespace daqling {
namespace {

std::shared_ptr<Embedded> embed(Embedded::MakePlan make_plan, SystemOptions options) {
    const BlockedSignals blocked;
    return std::make_shared<Embedded>(std::move(make_plan), std::move(options));
}

}  // namespace

System::System(const std::filesystem::path& topology, SystemOptions options)
    : embedded_{embed(
          [topology, folder = std::filesystem::current_path()](const auto& registry, const auto& overrides) {
              // Messages name the file as it was given, unless the application has moved since.
              return plan_file(folder == std::filesystem::current_path() ? topology : folder / topology, registry,
                               overrides);
          },
          std::move(options))} {}

System System::from_text(std::string topology, SystemOptions options) {
    return System{
        embed([text = std::move(topology), folder = std::filesystem::current_path()](
                  const auto& registry, const auto& overrides) { return plan_text(text, registry, overrides, folder); },
              std::move(options))};
}

System& System::operator=(System&& other) noexcept {
    const System former{std::exchange(embedded_, std::exchange(other.embedded_, nullptr))};
    return *this;
}

System::~System() {
    try {
        if (embedded_) {
            embedded_->release();
        }
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "daqling: %s\n", error.what());
    }
}

void System::start(const RunLimits& limits) { embedded_->start(limits); }

void System::pause() { embedded_->controller().pause(); }

void System::resume() { embedded_->controller().resume(); }

Value System::stop() {
    embedded_->stop();
    return report();
}

Value System::wait() {
    wait_for(Outlet::for_ever);
    return report();
}

Value System::run(const RunLimits& limits) {
    start(limits);
    return wait();
}

bool System::wait_for(Duration timeout) { return embedded_->wait_for(timeout); }

void System::configure(const std::vector<std::string>& overrides) { embedded_->configure(overrides); }

std::string System::send(const std::string& module, const std::string& command, const Value& arguments) {
    return embedded_->controller().send(module, command, arguments);
}

Inlet System::inlet(const std::string& module) const { return {embedded_, module}; }

Outlet System::outlet(const std::string& module) const { return embedded_->outlet(module); }

State System::state() const { return embedded_->controller().state(); }

Value System::status() const { return embedded_->controller().status(); }

Value System::plots() const { return embedded_->controller().plots(); }

Value System::report() const { return embedded_->controller().report(); }

std::filesystem::path System::run_folder() const { return embedded_->controller().run_folder(); }

}  // namespace daqling
