#include "daqling_core/module/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

#include <array>

namespace daqling {
namespace {

constexpr std::uint64_t lines_per_second = 20;

}  // namespace

Log::Log(const std::string& name, const std::filesystem::path& file) : logger_{std::make_shared<spdlog::logger>(name)} {
    if (!file.empty()) {
        logger_->sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_st>(file.string()));
    }
    logger_->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %n: %v", spdlog::pattern_time_type::utc);
    logger_->flush_on(spdlog::level::info);
}

Log::~Log() { report_left_out(); }

void Log::write(Level level, std::string_view line) {
    constexpr std::array levels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
    logger_->log(levels.at(static_cast<std::size_t>(level)), line);
}

bool Log::admit() {
    if (const auto now = Clock::now(); now - second_started_ >= std::chrono::seconds{1}) {
        report_left_out();
        second_started_ = now;
    }
    return ++lines_this_second_ <= lines_per_second;
}

void Log::report_left_out() {
    if (lines_this_second_ > lines_per_second) {
        logger_->warn("{} more lines in that second were left out", lines_this_second_ - lines_per_second);
    }
    lines_this_second_ = 0;
}

}  // namespace daqling
