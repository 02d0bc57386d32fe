#include "documents/worker_protocol.h"

#include <simdutf.h>
#include <sys/socket.h>

#include <cstring>

#include "core/bytes.h"
#include "core/errors.h"
#include "documents/extractor.h"
#include "gnomon/version.h"

namespace gnomon::documents {
namespace {

void check_reply(bool condition, std::string_view violation) {
  if (!condition) throw_error<FormatError>("the parser returned an invalid result: {}", violation);
}

/// A field is its size in bytes as a uint64_t, then those bytes.
void append_payload_field(std::string& payload, std::string_view field) {
  payload.append(view_object_bytes(uint64_t{field.size()})).append(field);
}

std::string_view consume_payload_field(std::string_view& payload) {
  uint64_t size = 0;
  check_reply(payload.size() >= sizeof size, "a field size is truncated");
  std::memcpy(&size, payload.data(), sizeof size);
  payload.remove_prefix(sizeof size);
  check_reply(size <= payload.size(), "a field is truncated");
  const std::string_view field = payload.substr(0, size);
  payload.remove_prefix(size);
  return field;
}

std::string_view consume_payload_text(std::string_view& payload) {
  const std::string_view text = consume_payload_field(payload);
  check_reply(simdutf::validate_utf8(text.data(), text.size()), "text is not UTF-8");
  check_reply(text.find('\0') == text.npos, "text contains NUL");
  return text;
}

void check_reply_spans(const StructuredText& document) {
  const auto is_character_boundary = [&](size_t offset) {
    return (document.text[offset] & 0xC0) != 0x80;
  };
  size_t previous_end = 0;
  for (const BlockSpan& span : document.structure.blocks) {
    check_reply(
        previous_end <= span.begin && span.begin <= span.end && span.end <= document.text.size(),
        "a block is out of range or out of order");
    check_reply(is_character_boundary(span.begin) && is_character_boundary(span.end),
                "a block splits a character");
    check_reply(span.kind >= BlockKind::kProse && span.kind <= BlockKind::kTableRow,
                "a block has an unknown kind");
    check_reply(span.heading_index < document.structure.headings.size(),
                "heading_index is out of range");
    previous_end = span.end;
  }
}

/// A `msghdr` for one RequestHeader and one descriptor.
struct RequestMessage {
  explicit RequestMessage(RequestHeader& header) : data{&header, sizeof header} {
    message.msg_iov = &data;
    message.msg_iovlen = 1;
    message.msg_control = control;
    message.msg_controllen = sizeof control;
  }
  RequestMessage(const RequestMessage&) = delete;

  iovec data;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{};
};

}  // namespace

std::string get_worker_greeting() {
  return fmt::format("gnomon-extractor {}, extractor version {}\n", kVersion, kExtractorVersion);
}

std::string serialize_text(const StructuredText& document) {
  std::string payload;
  append_payload_field(payload, view_bytes(document.structure.blocks));
  append_payload_field(payload, document.omissions);
  for (const std::string& heading : document.structure.headings)
    append_payload_field(payload, heading);
  append_payload_field(payload, document.text);
  return payload;
}

StructuredText deserialize_text(std::string_view payload) {
  StructuredText document;
  auto& [blocks, headings] = document.structure;
  const std::string_view block_bytes = consume_payload_field(payload);
  check_reply(block_bytes.size() % sizeof(BlockSpan) == 0, "a block is truncated");
  blocks.resize(block_bytes.size() / sizeof(BlockSpan));
  block_bytes.copy(reinterpret_cast<char*>(blocks.data()), block_bytes.size());
  document.omissions = consume_payload_text(payload);
  check_reply(consume_payload_field(payload).empty(), "the first heading path is not empty");
  std::string_view field = consume_payload_text(payload);
  for (; !payload.empty(); field = consume_payload_text(payload)) headings.emplace_back(field);
  document.text = field;
  check_reply_spans(document);
  return document;
}

bool send_request_header(int socket, RequestHeader header, int file_descriptor) {
  RequestMessage request(header);
  cmsghdr* rights = CMSG_FIRSTHDR(&request.message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof file_descriptor);
  std::memcpy(CMSG_DATA(rights), &file_descriptor, sizeof file_descriptor);
  return sendmsg(socket, &request.message, MSG_NOSIGNAL) >= 0;
}

std::optional<int> receive_request_header(int socket, RequestHeader& header) {
  RequestMessage request(header);
  if (recvmsg(socket, &request.message, MSG_WAITALL) != sizeof header) return std::nullopt;
  int file_descriptor = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&request.message))
    std::memcpy(&file_descriptor, CMSG_DATA(rights), sizeof file_descriptor);
  return file_descriptor;
}

bool send_bytes(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent_size = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent_size < 0 && errno != EINTR) return false;
    if (sent_size > 0) bytes.remove_prefix(sent_size);
  }
  return true;
}

}  // namespace gnomon::documents
