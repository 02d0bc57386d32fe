#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

#include "gnomon/export.h"

namespace gnomon {

/// The base class of gnomon's exceptions. `what()` is a single line that names the cause.
class GNOMON_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument or option is invalid.
class GNOMON_API InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A file is corrupt, or uses an unsupported feature.
class GNOMON_API FormatError : public Error {
 public:
  using Error::Error;
};

/// A file is missing, or cannot be read or written. `code()` is the system error.
class GNOMON_API FileError : public Error {
 public:
  FileError(const std::string& message, std::error_code code) : Error(message), code_(code) {}
  std::error_code code() const { return code_; }

 private:
  std::error_code code_;
};

/// The model hub is unreachable, or rejected a request.
class GNOMON_API NetworkError : public Error {
 public:
  using Error::Error;
};

/// A GPU memory allocation failed. Existing objects remain usable.
class GNOMON_API OutOfDeviceMemory : public Error {
 public:
  using Error::Error;
};

/// A stop was requested through the caller's std::stop_token.
class GNOMON_API Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled") {}
};

}  // namespace gnomon
