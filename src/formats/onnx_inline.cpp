#include "formats/onnx_inline.h"

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx.h"
#include "formats/protobuf.h"

namespace gnomon::onnx {
namespace {

enum MessageType {
  kModel,
  kMainGraph,
  kGraph,
  kFunction,
  kNode,
  kAttribute,
  kSparseTensor,
  kTensor
};

/// A field of onnx.proto through which a tensor can be reached.
struct NestedMessageField {
  MessageType parent;
  uint64_t number;
  MessageType child;
};

constexpr NestedMessageField kNestedMessageFields[] = {
    {kModel, 7, kMainGraph},         {kModel, 25, kFunction},     {kMainGraph, 1, kNode},
    {kMainGraph, 15, kSparseTensor}, {kGraph, 1, kNode},          {kGraph, 5, kTensor},
    {kGraph, 15, kSparseTensor},     {kFunction, 7, kNode},       {kFunction, 11, kAttribute},
    {kNode, 5, kAttribute},          {kAttribute, 5, kTensor},    {kAttribute, 10, kTensor},
    {kAttribute, 6, kGraph},         {kAttribute, 11, kGraph},    {kAttribute, 22, kSparseTensor},
    {kAttribute, 23, kSparseTensor}, {kSparseTensor, 1, kTensor}, {kSparseTensor, 2, kTensor}};

/// Indexed by TensorProto.DataType. Zero for types without a fixed size.
constexpr std::array<size_t, 24> kBitsPerElement = {0,  32, 8,  8,   16, 16, 32, 64, 0, 8, 16, 64,
                                                    32, 64, 64, 128, 16, 8,  8,  8,  8, 4, 4,  4};

void append_length_delimited(std::string& output, std::string_view bytes) {
  size_t length = bytes.size();
  for (; length >= 0x80; length >>= 7) output += static_cast<char>(length | 0x80);
  output += static_cast<char>(length);
  output += bytes;
}

std::optional<std::string> inline_tensor(std::string_view message, const DataFiles& files,
                                         std::string_view name) {
  const Constant tensor = read_tensor(message, name);
  if (tensor.external_location.empty()) return std::nullopt;
  const std::string_view file = files.at(tensor.external_location);
  const auto type = static_cast<size_t>(tensor.type);
  const size_t bit_count = saturating_multiply(
      tensor.element_count(), type < kBitsPerElement.size() ? kBitsPerElement[type] : 0);
  const size_t size = bit_count / 8 + (bit_count % 8 != 0 ? 1 : 0);
  if (tensor.external_offset > file.size() || size > file.size() - tensor.external_offset) {
    throw_error<FormatError>(
        "{}: tensor {:?} needs {} bytes at offset {} of {}, which has {} bytes", name, tensor.name,
        size, tensor.external_offset, tensor.external_location, file.size());
  }
  // The last value of a protobuf field wins, so appending overrides the original fields.
  constexpr std::string_view kDefaultDataLocation("\x70\x00", 2);
  constexpr char kRawDataTag = 0x4A;
  std::string result(message);
  result.append(kDefaultDataLocation).push_back(kRawDataTag);
  append_length_delimited(result, file.substr(tensor.external_offset, size));
  return result;
}

std::optional<std::string> rewrite_message(MessageType type, std::string_view message,
                                           const DataFiles& files, std::string_view name) {
  if (type == kTensor) return inline_tensor(message, files, name);
  std::string result;
  const char* copied_end = message.data();
  read_protobuf(message, name, [&](const ProtobufField& field) {
    const auto* nested_field =
        std::ranges::find_if(kNestedMessageFields, [&](const NestedMessageField& candidate) {
          return candidate.parent == type && candidate.number == field.number;
        });
    if (nested_field == std::end(kNestedMessageFields)) return;
    const auto replacement = rewrite_message(nested_field->child, field.bytes, files, name);
    if (!replacement) return;
    // The length varint starts after the tag's last byte, which has no continuation bit.
    const char* length_start = field.bytes.data() - 1;
    while ((length_start[-1] & 0x80) != 0) --length_start;
    result.append(copied_end, length_start);
    append_length_delimited(result, *replacement);
    copied_end = field.bytes.data() + field.bytes.size();
  });
  if (result.empty()) return std::nullopt;
  result.append(copied_end, message.data() + message.size());
  return result;
}

}  // namespace

std::optional<std::string> inline_nested_tensors(std::string_view model, const DataFiles& files,
                                                 std::string_view name) {
  return files.empty() ? std::nullopt : rewrite_message(kModel, model, files, name);
}

}  // namespace gnomon::onnx
