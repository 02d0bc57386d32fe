#include "service/vector_response.h"

#include <algorithm>
#include <memory>

#include "gnomon/pooling.h"

namespace gnomon::service {
namespace {

/// Text beyond this size is formatted twice: for its length, and again while it is sent.
constexpr size_t kMaxBufferedResponseBytes = size_t{12} << 20;
constexpr size_t kResponseChunkBytes = size_t{64} << 10;

/// Formats the elements of the array, and the text after it. A copy has its own position.
struct VectorFormatter {
  bool is_finished() const { return next_row == embeddings->vectors.rows(); }

  /// Appends whole elements until `output` has at least `min_size` bytes.
  void append_elements(std::string& output, size_t min_size) {
    const Matrix& vectors = embeddings->vectors;
    for (; !is_finished(); ++next_row) {
      if (output.size() >= min_size) return;
      if (next_row > 0) output += ',';
      const Matrix vector =
          truncate_embeddings(MatrixView(vectors.row(next_row), vectors.columns()),
                              embeddings->dimension, embeddings->normalize);
      JsonWriter writer(output);
      write_vector(writer, next_row, vector.values());
    }
    output.append("]").append(suffix);
  }

  std::string operator()() {
    std::string chunk;
    append_elements(chunk, kResponseChunkBytes);
    return chunk;
  }

  std::shared_ptr<const Embeddings> embeddings;
  VectorWriter write_vector;
  std::string suffix;
  size_t next_row = 0;
};

}  // namespace

void write_float_vector(JsonWriter& writer, size_t /*index*/, std::span<const float> vector) {
  writer.write_array(vector);
}

ResponseBody format_vector_response(std::string prefix, Embeddings embeddings,
                                    VectorWriter write_vector, std::string suffix) {
  VectorFormatter formatter{std::make_shared<Embeddings>(std::move(embeddings)), write_vector,
                            std::move(suffix)};
  ResponseBody body(std::move(prefix) + '[');
  formatter.append_elements(body.text, kMaxBufferedResponseBytes);
  if (formatter.is_finished()) return body;
  body.format_next_chunk = formatter;
  while (!formatter.is_finished()) body.remaining_size += formatter().size();
  return body;
}

size_t estimate_vector_response_bytes(size_t value_count) {
  constexpr size_t kMaxCharactersPerValue = 16;
  // The string grows by doubling.
  return value_count * sizeof(float) +
         2 * std::min(value_count * kMaxCharactersPerValue, kMaxBufferedResponseBytes);
}

}  // namespace gnomon::service
