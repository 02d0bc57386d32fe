#include "gnomon/npy.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <sstream>

#include "gnomon/error.h"

namespace gnomon {
namespace {

TEST(Npy, ReadsConsecutiveArraysFromAStream) {
  const Matrix vector = Matrix::with_shape({1, 2, 3}, {3});
  const Matrix row({1, 2, 3}, 1, 3);
  EXPECT_NE(vector, row);
  std::stringstream stream;
  write_npy(stream, vector);
  write_npy(stream, row);
  EXPECT_EQ(read_npy(stream), vector);
  EXPECT_EQ(read_npy(stream), row);
  EXPECT_THROW(read_npy(stream), FormatError);
  EXPECT_THROW(write_npy(stream, row), FileError);
}

TEST(Npy, ViewsMemoryOnlyIfAligned) {
  const Matrix matrix({1, 2, 3, 4}, 2, 2);
  std::ostringstream stream;
  write_npy(stream, matrix);
  const std::string aligned = stream.str();
  const auto view = std::get<MatrixView>(view_npy(std::as_bytes(std::span(aligned))));
  EXPECT_TRUE(view == MatrixView(matrix));
  EXPECT_EQ(static_cast<const void*>(view.values().data()), &aligned[128]);
  const std::string unaligned = " " + aligned;
  EXPECT_EQ(std::get<Matrix>(view_npy(std::as_bytes(std::span(unaligned)).subspan(1))), matrix);
}

TEST(Npy, AppendedRowsAreReadableAndMappableAfterCommit) {
  const std::filesystem::path path = fmt::format("{}rows-{}.npy", testing::TempDir(), getpid());
  NpyWriter writer(path, 2);
  writer.append(Matrix({1, 2}, 1, 2));
  EXPECT_THROW(writer.append(Matrix(1, 3)), InvalidArgument);
  writer.append(Matrix({3, 4}, 1, 2));
  EXPECT_THROW(read_npy(path), FileError);
  writer.commit();
  const Matrix expected({1, 2, 3, 4}, 2, 2);
  EXPECT_EQ(read_npy(path), expected);
  const auto mapped = std::get<MappedMatrix>(map_npy(path));
  std::filesystem::remove(path);
  EXPECT_TRUE(mapped.view == MatrixView(expected));
}

TEST(Matrix, RejectsAValueCountThatDoesNotMatchTheShape) {
  const std::vector<float> values(5);
  EXPECT_THROW(MatrixView(values, 2), InvalidArgument);
  EXPECT_THROW(Matrix(values, 2, 2), InvalidArgument);
  EXPECT_THROW(Matrix({}, size_t{1} << 62, 4), InvalidArgument);
  EXPECT_EQ(Matrix(0, 384).shape(), (std::vector<size_t>{0, 384}));
}

}  // namespace
}  // namespace gnomon
