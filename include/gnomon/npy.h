#pragma once

#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <span>
#include <variant>

#include "gnomon/export.h"
#include "gnomon/matrix.h"

/// NumPy .npy files. The readers accept 1-D and 2-D arrays of float16, float32 or float64, in
/// either byte order and in C or Fortran order, and return row-major float32. Other content throws
/// FormatError.
namespace gnomon {

GNOMON_API Matrix read_npy(const std::filesystem::path& path);
/// Leaves `stream` positioned immediately after the array.
GNOMON_API Matrix read_npy(std::istream& stream);

/// Returns a view into `bytes`, or an owned Matrix if the values need conversion or are misaligned.
GNOMON_API std::variant<MatrixView, Matrix> view_npy(std::span<const std::byte> bytes);

/// A view into a memory-mapped file. Copies share the mapping, and the file must not be modified in
/// place or truncated while any copy exists.
struct MappedMatrix {
  MatrixView view;
  std::shared_ptr<const void> mapping;
  operator MatrixView() const { return view; }
};
/// Memory-maps `path`, or returns an owned Matrix if the values need conversion or are misaligned.
GNOMON_API std::variant<MappedMatrix, Matrix> map_npy(const std::filesystem::path& path);

/// Writes `matrix` as float32. `path` is replaced atomically.
GNOMON_API void write_npy(const std::filesystem::path& path, MatrixView matrix);
GNOMON_API void write_npy(std::ostream& stream, MatrixView matrix);

/// Writes a float32 matrix incrementally. `path` is not modified until `commit`. Not thread-safe.
class GNOMON_API NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, size_t columns);
  ~NpyWriter();

  /// `rows` is [row_count, columns].
  void append(MatrixView rows);
  /// Atomically replaces `path`. Later calls to `append` or `commit` throw InvalidArgument.
  void commit();

 private:
  struct GNOMON_PRIVATE State;
  State& open_state();

  std::unique_ptr<State> state_;
};

}  // namespace gnomon
