#pragma once

#include <array>

#include "gnomon/embedder.h"

namespace gnomon::embedder {

inline constexpr std::array kTextKinds = {TextKind::kAny, TextKind::kQuery, TextKind::kDocument};

/// One value for each TextKind.
template <class T>
struct PerTextKind {
  T& operator[](TextKind kind) { return values[static_cast<size_t>(kind)]; }
  const T& operator[](TextKind kind) const { return values[static_cast<size_t>(kind)]; }

  std::array<T, kTextKinds.size()> values = {};
};

}  // namespace gnomon::embedder
