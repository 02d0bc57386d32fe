#pragma once

#include <nanobind/nanobind.h>

#include "gnomon/progress.h"
#include "support/cancellation.h"

namespace gnomon::python {

/// Acquires the GIL, runs Python's signal handlers, and throws any exception that they raise.
void check_signals();

/// Releases the GIL for a scope. During finalization, Python terminates a daemon thread that
/// acquires the GIL by unwinding its stack, which would abort the process inside a destructor. This
/// destructor blocks the thread instead.
class GilReleaseGuard {
 public:
  GilReleaseGuard() : thread_state_(PyEval_SaveThread()) {}
  GilReleaseGuard(const GilReleaseGuard&) = delete;
  ~GilReleaseGuard();

 private:
  PyThreadState* thread_state_;
};

/// Calls `function` with the GIL released. Ctrl-C interrupts it.
template <class Function>
auto call_without_gil(const Function& function) {
  const GilReleaseGuard release_gil;
  const InterruptScope interruptible(check_signals);
  return function();
}

/// `progress` is a callable, True for a progress bar that counts `unit`, or False or None. The
/// callback also polls for signals.
Progress make_progress_callback(nanobind::handle progress, const char* unit = "texts");
/// Returns a callback that only polls for signals.
DownloadProgress make_download_callback();

}  // namespace gnomon::python
