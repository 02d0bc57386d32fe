#pragma once

#include <memory>

#include "encoder/encoder.h"
#include "formats/safetensors.h"

namespace gnomon::encoder {

/// Whether a static model was saved by model2vec, rather than by sentence-transformers.
bool is_model2vec(const Safetensors& weights);

/// A static embedding model: the mean of the token embeddings, excluding `ignored_id`.
std::unique_ptr<Encoder> make_static_encoder(Safetensors weights, TokenId ignored_id,
                                             size_t thread_count);

}  // namespace gnomon::encoder
