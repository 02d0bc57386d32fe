#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "documents/structure.h"

/// The messages between the library and the worker process gnomon-extractor, over a stream socket
/// that is the worker's standard input. The worker sends its greeting, then one reply per request.
namespace gnomon::documents {

enum class DocumentFormat : uint32_t { kPdf, kDocx, kPptx, kXlsx, kOdt, kEpub, kHtml, kNotebook };

/// The start of a compound file: a legacy Office document, or an encrypted current one.
inline constexpr std::string_view kOleSignature = "\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";

/// The environment variable that multiplies every limit of the worker.
inline constexpr char kLimitScaleVariable[] = "GNOMON_EXTRACT_LIMIT_SCALE";

/// Followed by the encoding's name. The file's descriptor is attached with SCM_RIGHTS.
struct RequestHeader {
  double limit_scale;
  DocumentFormat format;
  uint32_t encoding_size;
};

enum class ReplyStatus : uint32_t {
  kOk,           ///< The payload is a serialized StructuredText.
  kFormatError,  ///< The payload is the cause, without the file's name.
  kReadError,    ///< Likewise, but the failure may be temporary.
};

/// Followed by the payload.
struct ReplyHeader {
  ReplyStatus status;
  /// If 0, the worker must not receive another request.
  uint32_t is_reusable;
  uint64_t payload_size;
};

inline constexpr size_t kMaxPayloadSize = 900'000'000;

/// One line that identifies the build, so that a worker of another version is rejected.
std::string get_worker_greeting();

std::string serialize_text(const StructuredText& document);
/// `payload` is untrusted. Throws FormatError unless the result has every invariant of
/// StructuredText.
StructuredText deserialize_text(std::string_view payload);

/// Sends `header` with `file_descriptor` attached, or returns false. The socket's buffer must be
/// empty, so that the call neither blocks nor sends a part.
bool send_request_header(int socket, RequestHeader header, int file_descriptor);
/// Returns the attached descriptor, which the caller owns, or nullopt if the socket is closed.
std::optional<int> receive_request_header(int socket, RequestHeader& header);

/// Writes all of `bytes` without raising SIGPIPE, or returns false. Async-signal-safe.
bool send_bytes(int socket, std::string_view bytes);

template <class T>
std::string_view view_object_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace gnomon::documents
