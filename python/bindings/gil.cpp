#include "gil.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <memory>

#include "support/progress_bar.h"

namespace gnomon::python {
namespace {

namespace nb = nanobind;

/// Writes to sys.stderr, which notebooks redirect.
void write_python_stderr(const std::string& text) {
  const nb::gil_scoped_acquire acquire;
  PySys_WriteStderr("%s", text.c_str());
}

}  // namespace

GilReleaseGuard::~GilReleaseGuard() {
  try {
    PyEval_RestoreThread(thread_state_);
  } catch (...) {
    for (;;) pause();
  }
}

void check_signals() {
  // Only the main thread runs signal handlers. Other threads skip the GIL, since acquiring it
  // during finalization would terminate them.
  if (syscall(SYS_gettid) != getpid()) return;
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Progress make_progress_callback(nb::handle progress, const char* unit) {
  using Clock = std::chrono::steady_clock;
  if (progress.is_none() || progress.ptr() == Py_False)
    return [](size_t, size_t) { check_cancellation(); };
  if (progress.ptr() == Py_True) {
    return [unit, progress_bar = std::make_shared<ProgressBar>(write_python_stderr)](
               size_t completed_count, size_t total_count) {
      check_cancellation();
      progress_bar->update("gnomon", completed_count, total_count, unit);
    };
  }
  if (PyCallable_Check(progress.ptr()) == 0)
    throw nb::type_error(
        nb::str("progress must be a bool or a callable, not {!r}").format(progress).c_str());
  // Acquiring the GIL can block, so rate-limit the calls.
  constexpr std::chrono::milliseconds kMinCallInterval{50};
  return [=, last_call_time = Clock::now()](size_t completed_count, size_t total_count) mutable {
    if (completed_count != total_count && Clock::now() - last_call_time < kMinCallInterval) return;
    check_signals();
    const nb::gil_scoped_acquire acquire;
    progress(completed_count, total_count);
    last_call_time = Clock::now();
  };
}

DownloadProgress make_download_callback() {
  return [](std::string_view, size_t, size_t) { check_cancellation(); };
}

}  // namespace gnomon::python
