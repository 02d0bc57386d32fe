#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>

namespace gnomon::service {

/// A response body, whose end may be formatted while it is sent, to bound its memory.
struct ResponseBody {
  ResponseBody(std::string text = {}) : text(std::move(text)) {}

  std::string text;
  /// The number of bytes that follow `text`.
  size_t remaining_size = 0;
  /// Returns the next of those bytes, within about a millisecond. Requires `remaining_size` > 0.
  std::function<std::string()> format_next_chunk;
};

}  // namespace gnomon::service
