#pragma once

#include <string>

namespace gnomon::service {

/// A rejected request that a transport may report differently from an InvalidArgument.
struct RequestError {
  enum class Kind {
    kUnsupportedInput,  ///< An empty array or token ids, instead of texts.
    kNotConfigured,     ///< The request needs a model or collection that is not loaded.
    kNotFound,          ///< An unknown document or model id.
    kLimitExceeded,     ///< Too many texts or tokens.
  };

  Kind kind;
  std::string message;
};

}  // namespace gnomon::service
