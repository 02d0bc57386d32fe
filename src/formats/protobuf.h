#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/function_ref.h"

namespace gnomon {

/// One field of a protobuf message in wire format.
struct ProtobufField {
  uint64_t number;
  /// A varint, or the bits of a fixed-size value.
  uint64_t value;
  /// A string, bytes or a nested message.
  std::string_view bytes;
};

/// Calls `visit` for each field in order. A corrupt message throws a FormatError prefixed with
/// `name`.
void read_protobuf(std::string_view message, std::string_view name,
                   FunctionRef<void(const ProtobufField&)> visit);

/// Appends the values of a repeated integer field, packed or unpacked, to `output`.
void append_integers(const ProtobufField& field, std::string_view name,
                     std::vector<int64_t>& output);

}  // namespace gnomon
