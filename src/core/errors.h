#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <utility>

#include "gnomon/error.h"

namespace gnomon {

template <class ErrorType, class... Args>
[[noreturn]] void throw_error(fmt::format_string<Args...> message, Args&&... args) {
  throw ErrorType(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws "cannot ACTION PATH: ERROR".
[[noreturn]] inline void throw_file_error(std::string_view action,
                                          const std::filesystem::path& path,
                                          std::error_code error = {errno,
                                                                   std::generic_category()}) {
  throw FileError(fmt::format("cannot {} {}: {}", action, path.native(), error.message()), error);
}

}  // namespace gnomon
