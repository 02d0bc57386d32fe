#pragma once

#include "embedder/inputs.h"
#include "embedder/model.h"

namespace gnomon::embedder {

/// Both return [input.size(), model.get_dimension()].
Matrix run_inference(const Model& model, const Input& input, const EmbedOptions& options);
DeviceMatrix run_inference_on_device(const Model& model, const Input& input,
                                     const EmbedOptions& options);

/// Stops before pooling.
TokenEmbeddings run_token_inference(const Model& model, const Input& input,
                                    const EmbedOptions& options);

}  // namespace gnomon::embedder
