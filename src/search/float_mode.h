#pragma once

#include <cfenv>

namespace gnomon::search {

/// Sets the default floating-point mode (round to nearest, no flush to zero) for a scope, since
/// another library may have changed it on this thread.
class FloatModeGuard {
 public:
  FloatModeGuard() {
    fegetmode(&saved_mode_);
    fesetmode(FE_DFL_MODE);
  }
  FloatModeGuard(const FloatModeGuard&) = delete;
  ~FloatModeGuard() { fesetmode(&saved_mode_); }

 private:
  femode_t saved_mode_;
};

}  // namespace gnomon::search
