#include "formats/npy_header.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace gnomon {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxNpyHeaderSize = size_t{1} << 20;

/// Returns the text of the value for `key`. The header is a Python dict literal, which is never
/// evaluated.
std::string_view get_header_field(std::string_view header, std::string_view key,
                                  std::string_view name) {
  const std::string key_prefix = fmt::format("'{}':", key);
  const size_t key_offset = header.find(key_prefix);
  const std::string_view remaining =
      key_offset == header.npos ? "" : header.substr(key_offset + key_prefix.size());
  if (remaining.empty()) throw_error<FormatError>("{} has no {} in its header", name, key);
  if (remaining[0] == '[') return "record";
  const bool is_enclosed = remaining[0] == '(' || remaining[0] == '\'';
  const size_t end = remaining.find_first_of(remaining[0] == '(' ? ")"
                                             : is_enclosed       ? "'"
                                                                 : ",}",
                                             1);
  if (end == remaining.npos)
    throw_error<FormatError>("{} has a corrupt {} in its header", name, key);
  return is_enclosed ? remaining.substr(1, end - 1) : remaining.substr(0, end);
}

std::vector<size_t> parse_npy_shape(std::string_view text, std::string_view name) {
  std::vector<size_t> shape;
  for (std::string_view remaining = text; !remaining.empty();) {
    std::string_view digits = remaining.substr(0, remaining.find(','));
    remaining.remove_prefix(std::min(remaining.size(), digits.size() + 1));
    if (digits.ends_with('L')) digits.remove_suffix(1);  // Python 2's long suffix.
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), shape.emplace_back());
    if (error != std::errc() || end != digits.end())
      throw_error<FormatError>("{} has a corrupt shape {:?}; expected non-negative integers", name,
                               text);
  }
  if (shape.size() != 1 && shape.size() != 2) {
    throw_error<FormatError>("{} has {} axes; expected 1 or 2", name, shape.size());
  }
  return shape;
}

}  // namespace

NpyHeader::NpyHeader(ReadBytes read, std::string_view name) {
  const auto read_exactly = [&](size_t size) {
    std::string bytes(size, 0);
    const size_t read_size = read(bytes.data(), size);
    if (data_offset == 0 && !kNpyMagic.starts_with(bytes.substr(0, read_size))) {
      throw_error<FormatError>(
          "{} is {}", name,
          bytes.starts_with("PK") ? "an .npz archive, not one .npy array" : "not a .npy file");
    }
    if (read_size < size) {
      throw_error<FormatError>("{} is truncated: it has {} bytes, but its header needs {}", name,
                               data_offset + read_size, data_offset + size);
    }
    data_offset += size;
    return bytes;
  };
  read_exactly(kNpyMagic.size());
  const int version = static_cast<uint8_t>(read_exactly(2)[0]);
  if (version < 1 || version > 3)
    throw_error<FormatError>("{} has .npy version {}; expected 1 to 3", name, version);
  size_t header_size = 0;
  const std::string size_bytes = read_exactly(version == 1 ? 2 : 4);
  std::memcpy(&header_size, size_bytes.data(), size_bytes.size());
  if (header_size > kMaxNpyHeaderSize)
    throw_error<FormatError>("{} has a header of {} bytes, but the limit is {}", name, header_size,
                             kMaxNpyHeaderSize);
  std::string header = read_exactly(header_size);
  std::erase_if(header, [](char c) { return c == ' ' || c == '\n'; });
  std::ranges::replace(header, '"', '\'');

  const std::string_view descr = get_header_field(header, "descr", name);
  const std::string_view type_code =
      descr.starts_with('<') || descr.starts_with('>') ? descr.substr(1) : "";
  if (type_code != "f2" && type_code != "f4" && type_code != "f8") {
    throw_error<FormatError>("{} has dtype {:?}; expected float16, float32 or float64", name,
                             descr);
  }
  type = type_code == "f2" ? DataType::kF16 : type_code == "f4" ? DataType::kF32 : DataType::kF64;
  is_big_endian = descr[0] == '>';
  const std::string_view order = get_header_field(header, "fortran_order", name);
  if (order != "True" && order != "False")
    throw_error<FormatError>("{} has fortran_order {:?}; expected True or False", name, order);
  shape = parse_npy_shape(get_header_field(header, "shape", name), name);
  for (const size_t extent : shape) element_count = saturating_multiply(element_count, extent);
  is_column_major = order == "True" && element_count > std::ranges::max(shape);
}

void NpyHeader::check_input_size(size_t input_size, std::string_view name) const {
  const size_t data_size = saturating_multiply(element_count, get_element_size(type));
  if (input_size - std::min(input_size, data_offset) < data_size) {
    throw_error<FormatError>("{} is truncated: it has {} bytes, but its shape needs {}", name,
                             input_size, std::max(data_size, data_size + data_offset));
  }
}

}  // namespace gnomon
