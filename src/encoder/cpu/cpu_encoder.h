#pragma once

#include <memory>

#include "encoder/encoder.h"
#include "encoder/transformer.h"

namespace gnomon::encoder {

/// The native CPU engine. A vector has the same bits in any batch and with any `thread_count`.
std::unique_ptr<Encoder> make_cpu_encoder(Transformer model, Precision precision,
                                          size_t thread_count);

}  // namespace gnomon::encoder
