#pragma once

#include <fmt/format.h>

#include <exception>
#include <filesystem>

#include "cli/terminal.h"
#include "gnomon/text_reader.h"

namespace gnomon::cli {

/// An `on_skip` callback that prints the first kMaxPrintedCount errors to standard error. Later
/// errors and binary files are only counted.
class SkipReporter {
 public:
  explicit SkipReporter(ProgressBar& progress_bar) : progress_bar_(progress_bar) {}

  void operator()(const std::filesystem::path& /*path*/, const std::exception& error) {
    if (dynamic_cast<const BinaryFile*>(&error) != nullptr) {
      ++binary_count_;
    } else if (++error_count_ <= kMaxPrintedCount) {
      progress_bar_.clear();
      print_diagnostic(fmt::format("skipped: {}", error.what()));
    }
  }

  /// Also resets the counts.
  void print_summary() {
    progress_bar_.clear();
    if (error_count_ > kMaxPrintedCount)
      print_diagnostic(
          fmt::format("skipped {} more files or records", error_count_ - kMaxPrintedCount));
    if (binary_count_ > 0)
      print_diagnostic(
          fmt::format("skipped {} binary file{}", binary_count_, binary_count_ == 1 ? "" : "s"));
    binary_count_ = error_count_ = 0;
  }

 private:
  static constexpr size_t kMaxPrintedCount = 50;

  ProgressBar& progress_bar_;
  size_t binary_count_ = 0;
  size_t error_count_ = 0;
};

}  // namespace gnomon::cli
