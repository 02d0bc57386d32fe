#include "formats/protobuf.h"

#include <cstring>

#include "core/errors.h"

namespace gnomon {
namespace {

struct ProtobufCursor {
  std::string_view remaining;
  std::string_view name;

  [[noreturn]] void reject(std::string_view reason) const {
    throw_error<FormatError>("{} is truncated, or is not a protobuf message: {}", name, reason);
  }
  std::string_view read_bytes(size_t size) {
    if (size > remaining.size())
      reject(fmt::format("a field needs {} bytes, but {} remain", size, remaining.size()));
    remaining.remove_prefix(size);
    return {remaining.data() - size, size};
  }
  uint64_t read_varint() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      if (shift >= 64) reject("a varint exceeds 10 bytes");
      const auto byte = static_cast<uint8_t>(read_bytes(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }
};

}  // namespace

void read_protobuf(std::string_view message, std::string_view name,
                   FunctionRef<void(const ProtobufField&)> visit) {
  enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };
  for (ProtobufCursor cursor{message, name}; !cursor.remaining.empty();) {
    const uint64_t tag = cursor.read_varint();
    const uint64_t wire_type = tag & 7;
    ProtobufField field{tag >> 3, 0, {}};
    if (field.number == 0) cursor.reject("field number 0 is invalid");
    if (wire_type > kLengthDelimited && wire_type != kFixed32)
      cursor.reject(
          fmt::format("field {} has wire type {}; expected 0, 1, 2 or 5", field.number, wire_type));
    if (wire_type == kVarint) {
      field.value = cursor.read_varint();
    } else if (wire_type == kLengthDelimited) {
      field.bytes = cursor.read_bytes(cursor.read_varint());
    } else {
      const std::string_view fixed = cursor.read_bytes(wire_type == kFixed64 ? 8 : 4);
      std::memcpy(&field.value, fixed.data(), fixed.size());
    }
    visit(field);
  }
}

void append_integers(const ProtobufField& field, std::string_view name,
                     std::vector<int64_t>& output) {
  if (field.bytes.data() == nullptr) output.push_back(static_cast<int64_t>(field.value));
  for (ProtobufCursor cursor{field.bytes, name}; !cursor.remaining.empty();) {
    output.push_back(static_cast<int64_t>(cursor.read_varint()));
  }
}

}  // namespace gnomon
