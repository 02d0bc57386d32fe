#pragma once

#include <memory>
#include <optional>
#include <string>

#include "encoder/encoder.h"
#include "encoder/transformer.h"

namespace gnomon::encoder {

/// Returns why the CUDA encoder cannot run `model` in `precision`, or nullopt if it can. It does
/// not check that a GPU is present.
std::optional<std::string> get_cuda_unsupported_reason(const Transformer& model,
                                                       Precision precision);

/// The native GPU engine. A sequence that overflows f16 is rerun in f32.
std::unique_ptr<Encoder> make_cuda_encoder(const Transformer& model, Precision precision,
                                           int ordinal, size_t thread_count);

}  // namespace gnomon::encoder
