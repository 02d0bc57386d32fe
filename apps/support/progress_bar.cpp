#include "support/progress_bar.h"

#include <fmt/format.h>

#include "support/text.h"

namespace gnomon {
namespace {

std::string format_quantity(double count, std::string_view unit) {
  if (unit != "B") return fmt::format("{:.0f} {}", count, unit);
  return count < 1e6 ? fmt::format("{:.0f} kB", count / 1e3)
                     : fmt::format("{:.1f} MB", count / 1e6);
}

std::string format_duration(double seconds) {
  if (seconds < 90) return fmt::format("{:.0f} s", seconds);
  return seconds < 90 * 60 ? fmt::format("{:.0f} min", seconds / 60)
                           : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

void ProgressBar::update(std::string_view label, size_t completed_count, size_t total_count,
                         std::string_view unit) {
  if (draw_ == nullptr) return;
  const Clock::time_point now = Clock::now();
  if (label != label_) {
    label_ = label;
    start_time_ = last_draw_time_ = now;
  }
  if (completed_count == total_count) return clear();
  if (completed_count == 0 || now - last_draw_time_ < std::chrono::milliseconds(100)) return;
  last_draw_time_ = now;
  const auto count = static_cast<double>(completed_count);
  const double rate = count / std::chrono::duration<double>(now - start_time_).count();
  std::string line =
      fmt::format("{}, {}/s", format_quantity(count, unit), format_quantity(rate, unit));
  if (total_count > completed_count) {
    constexpr size_t kBarWidth = 20;
    line = fmt::format("[{:<{}}] {}, {} left",
                       std::string(kBarWidth * completed_count / total_count, '='), kBarWidth, line,
                       format_duration(static_cast<double>(total_count - completed_count) / rate));
  }
  draw_(fmt::format("\r\x1b[K{:.20} {}", escape_for_terminal(label), line));
  is_visible_ = true;
}

void ProgressBar::clear() {
  if (is_visible_) draw_("\r\x1b[K");
  is_visible_ = false;
}

DownloadProgress ProgressBar::make_download_callback() {
  return [this](std::string_view file, size_t completed_count, size_t total_count) {
    update(file, completed_count, total_count, "B");
  };
}

}  // namespace gnomon
