#include <ostream>

#include "core/bytes.h"
#include "core/errors.h"
#include "core/files.h"
#include "gnomon/npy.h"

namespace gnomon {
namespace {

/// Always returns 128 bytes, so that the header can be overwritten once the row count is known.
std::string format_npy_header(const std::vector<size_t>& shape) {
  using std::string_literals::operator""s;
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({},{}), }}", shape[0],
                  shape.size() == 2 ? fmt::format(" {}", shape[1]) : "");
  return "\x93NUMPY\x01\x00\x76\x00"s + fmt::format("{:<117}\n", fields);
}

}  // namespace

struct NpyWriter::State {
  State(const std::filesystem::path& path, size_t dimension)
      : file(path), column_count(dimension) {}

  AtomicFile file;
  size_t column_count;
  size_t row_count = 0;
};

NpyWriter::NpyWriter(const std::filesystem::path& path, size_t columns)
    : state_(std::make_unique<State>(path, columns)) {
  state_->file.append(format_npy_header({0, columns}));
}

NpyWriter::~NpyWriter() = default;

NpyWriter::State& NpyWriter::open_state() {
  if (!state_) throw_error<InvalidArgument>("the NpyWriter is already committed");
  return *state_;
}

void NpyWriter::append(MatrixView rows) {
  State& state = open_state();
  if (rows.columns() != state.column_count) {
    throw_error<InvalidArgument>("rows has {} columns, but the .npy file has {}", rows.columns(),
                                 state.column_count);
  }
  state.file.append(view_bytes(rows.values()));
  state.row_count += rows.rows();
}

void NpyWriter::commit() {
  State& state = open_state();
  state.file.overwrite(0, format_npy_header({state.row_count, state.column_count}));
  state.file.commit();
  state_.reset();
}

void write_npy(const std::filesystem::path& path, MatrixView matrix) {
  AtomicFile file(path);
  file.append(format_npy_header(matrix.shape()));
  file.append(view_bytes(matrix.values()));
  file.commit();
}

void write_npy(std::ostream& stream, MatrixView matrix) {
  if (!(stream << format_npy_header(matrix.shape()) << view_bytes(matrix.values()) << std::flush)) {
    throw_file_error("write", "the stream", std::make_error_code(std::errc::io_error));
  }
}

}  // namespace gnomon
