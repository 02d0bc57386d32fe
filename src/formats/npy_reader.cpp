#include <fcntl.h>

#include <algorithm>
#include <istream>
#include <optional>

#include "core/bytes.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "formats/npy_header.h"
#include "gnomon/npy.h"

namespace gnomon {
namespace {

constexpr size_t kNpyChunkElementCount = size_t{1} << 16;

/// `values`: [row_count, column_count], column-major.
Matrix convert_to_row_major(std::span<const float> values, size_t row_count, size_t column_count) {
  constexpr size_t kBlockRowCount = 16;
  Matrix matrix(row_count, column_count);
  for (size_t first_row = 0; first_row < row_count; first_row += kBlockRowCount) {
    for (size_t column = 0; column < column_count; ++column) {
      for (size_t row = first_row; row < std::min(row_count, first_row + kBlockRowCount); ++row)
        matrix.row(row)[column] = values[column * row_count + row];
    }
  }
  return matrix;
}

void check_npy_size(const NpyHeader& header, size_t input_size, std::string_view name) {
  header.check_input_size(input_size, name);
  if (header.element_count > get_physical_memory_size() / sizeof(float)) {
    throw_error<FormatError>(
        "{} has {} values, which exceed the {} bytes of physical memory; memory-map it instead",
        name, header.element_count, get_physical_memory_size());
  }
}

bool needs_conversion(const NpyHeader& header) {
  return header.type != DataType::kF32 || header.is_big_endian || header.is_column_major;
}

/// For a regular file with two axes that needs no conversion.
Matrix read_npy_in_parallel(const NpyHeader& header, const File& file, size_t file_size) {
  constexpr size_t kBlockBytes = size_t{4} << 20;
  const std::string& name = file.path().native();
  check_npy_size(header, file_size, name);
  Matrix matrix(header.shape[0], header.shape[1]);
  char* const bytes = reinterpret_cast<char*>(matrix.values().data());
  parallel_for_blocks(matrix.values().size_bytes(), kBlockBytes, resolve_thread_count(0),
                      [&](IndexRange block, size_t /*worker*/) {
                        const size_t offset = header.data_offset + block.begin;
                        const size_t read_size =
                            file.read_at(offset, bytes + block.begin, block.size());
                        if (read_size < block.size())
                          header.check_input_size(offset + read_size, name);
                      });
  return matrix;
}

/// If `input_size` is unknown, the buffer grows as data arrives, so that a corrupt shape cannot
/// cause a huge allocation.
Matrix read_npy_data(const NpyHeader& header, ReadBytes read, std::optional<size_t> input_size,
                     std::string_view name) {
  std::vector<float> values;
  if (input_size) {
    check_npy_size(header, *input_size, name);
    values.reserve(header.element_count);
    advise_huge_pages(values.data(), header.element_count * sizeof(float));
  }
  const size_t element_size = get_element_size(header.type);
  const bool is_f32 = header.type == DataType::kF32;
  std::vector<char> chunk(
      is_f32 ? 0 : std::min(header.element_count, kNpyChunkElementCount) * element_size);
  for (size_t offset = 0; offset < header.element_count; offset = values.size()) {
    const size_t count = std::min(header.element_count - offset, kNpyChunkElementCount);
    values.resize(offset + count);
    char* bytes = is_f32 ? reinterpret_cast<char*>(&values[offset]) : chunk.data();
    const size_t read_size = read(bytes, count * element_size);
    if (read_size < count * element_size)
      header.check_input_size(header.data_offset + offset * element_size + read_size, name);
    for (size_t i = 0; header.is_big_endian && i < count; ++i)
      std::reverse(bytes + i * element_size, bytes + (i + 1) * element_size);
    if (!is_f32) convert_to_f32(chunk.data(), header.type, std::span(values).subspan(offset));
  }
  if (header.is_column_major) return convert_to_row_major(values, header.shape[0], header.shape[1]);
  return Matrix::with_shape(std::move(values), header.shape);
}

std::variant<MatrixView, Matrix> view_or_convert_npy(std::string_view bytes,
                                                     std::string_view name) {
  std::string_view remaining = bytes;
  const auto read = [&](char* output, size_t size) {
    const size_t count = remaining.copy(output, size);
    remaining.remove_prefix(count);
    return count;
  };
  const NpyHeader header(read, name);
  const bool is_aligned = reinterpret_cast<uintptr_t>(remaining.data()) % alignof(float) == 0;
  if (needs_conversion(header) || !is_aligned)
    return read_npy_data(header, read, bytes.size(), name);
  header.check_input_size(bytes.size(), name);
  return MatrixView::with_shape(
      {reinterpret_cast<const float*>(remaining.data()), header.element_count}, header.shape);
}

}  // namespace

Matrix read_npy(const std::filesystem::path& path) {
  const File file(path, O_RDONLY);
  const auto read = [&](char* output, size_t size) { return file.read(output, size); };
  std::error_code size_error;  // Set for a pipe.
  const size_t size = std::filesystem::file_size(path, size_error);
  const NpyHeader header(read, path.native());
  if (!size_error && header.shape.size() == 2 && !needs_conversion(header))
    return read_npy_in_parallel(header, file, size);
  return read_npy_data(header, read, size_error ? std::nullopt : std::optional(size),
                       path.native());
}

Matrix read_npy(std::istream& stream) {
  constexpr std::string_view kName = "the stream";
  const auto read = [&](char* output, size_t size) {
    if (stream.read(output, static_cast<std::streamsize>(size)).bad())
      throw_file_error("read", kName, std::make_error_code(std::errc::io_error));
    return static_cast<size_t>(stream.gcount());
  };
  return read_npy_data({read, kName}, read, std::nullopt, kName);
}

std::variant<MatrixView, Matrix> view_npy(std::span<const std::byte> bytes) {
  return view_or_convert_npy(view_bytes(bytes), "the buffer");
}

std::variant<MappedMatrix, Matrix> map_npy(const std::filesystem::path& path) {
  const auto file = std::make_shared<MappedFile>(path);
  auto array = view_or_convert_npy(file->bytes(), path.native());
  if (const auto* view = std::get_if<MatrixView>(&array)) return MappedMatrix{*view, file};
  return std::get<Matrix>(std::move(array));
}

}  // namespace gnomon
