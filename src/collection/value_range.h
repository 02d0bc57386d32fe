#pragma once

#include <string>

namespace gnomon::collection {

/// The half-open range [lower, upper) of strings in byte order.
struct ValueRange {
  std::string lower;
  std::string upper;
};

}  // namespace gnomon::collection
