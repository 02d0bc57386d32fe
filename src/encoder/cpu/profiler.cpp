#include "encoder/cpu/profiler.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>

namespace gnomon::encoder::cpu {
namespace {

constexpr std::array kOperationNames = {"embedding", "qkv_proj",  "attention",   "out_proj",
                                        "up_proj",   "down_proj", "layer_input", "pooling"};

bool is_profiling_enabled() {
  static const char* const value = std::getenv("GNOMON_PROFILE");
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

Profiler::Timer::Timer(Profiler& profiler, Operation operation, size_t thread_count)
    : total_(is_profiling_enabled() ? &profiler.nanoseconds_[static_cast<size_t>(operation)]
                                    : nullptr),
      thread_count_(static_cast<int64_t>(thread_count)) {
  if (total_ != nullptr) start_time_ = std::chrono::steady_clock::now();
}

Profiler::Timer::~Timer() {
  if (total_ == nullptr) return;
  *total_ += thread_count_ *
             std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_time_).count();
}

void Profiler::print_report(size_t token_count) const {
  if (!is_profiling_enabled()) return;
  const double total = std::accumulate(nanoseconds_.begin(), nanoseconds_.end(), 0.0);
  std::string report =
      fmt::format("gnomon profile: {} tokens, {:.3f} ms\n", token_count, total / 1e6);
  for (size_t i = 0; i < nanoseconds_.size(); ++i) {
    const auto time = static_cast<double>(nanoseconds_[i]);
    report += fmt::format("  {:<11} {:10.3f} ms {:5.1f}%\n", kOperationNames.at(i), time / 1e6,
                          100 * time / total);
  }
  std::fputs(report.c_str(), stderr);
}

}  // namespace gnomon::encoder::cpu
