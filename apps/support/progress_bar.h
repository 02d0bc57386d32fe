#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "gnomon/progress.h"

namespace gnomon {

/// A single-line progress display, redrawn at most every 100 ms.
class ProgressBar {
 public:
  /// `draw` must not throw. Null disables the display.
  explicit ProgressBar(void (*draw)(const std::string&)) : draw_(draw) {}
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  /// `total_count` is 0 if unknown. A new `label` restarts the timer. The `unit` "B" is printed as
  /// kB or MB.
  void update(std::string_view label, size_t completed_count, size_t total_count,
              std::string_view unit);
  void clear();
  DownloadProgress make_download_callback();

 private:
  using Clock = std::chrono::steady_clock;

  void (*draw_)(const std::string&);
  std::string label_;
  Clock::time_point start_time_;
  Clock::time_point last_draw_time_;
  bool is_visible_ = false;
};

}  // namespace gnomon
