#pragma once

#include <span>
#include <string>

#include "gnomon/matrix.h"
#include "service/response_body.h"
#include "support/json.h"

namespace gnomon::service {

struct Embeddings {
  /// [text_count, the model's dimension], before `dimension` and `normalize` are applied.
  Matrix vectors;
  size_t dimension = 0;
  bool normalize = true;
  /// The total of all texts, after truncation.
  size_t token_count = 0;
};

/// Writes the array element for the text at `index`.
using VectorWriter = void (*)(JsonWriter& writer, size_t index, std::span<const float> vector);
/// The VectorWriter for an array of numbers.
void write_float_vector(JsonWriter& writer, size_t index, std::span<const float> vector);

/// Returns the JSON text `prefix`, followed by an array with one element per vector, and `suffix`.
ResponseBody format_vector_response(std::string prefix, Embeddings embeddings,
                                    VectorWriter write_vector, std::string suffix);

/// Returns the peak memory of `value_count` float32 values and their response.
size_t estimate_vector_response_bytes(size_t value_count);

}  // namespace gnomon::service
