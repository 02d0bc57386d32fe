#pragma once

#include <memory>
#include <string>
#include <variant>

#include "encoder/onnx/signature.h"
#include "encoder/transformer.h"

namespace gnomon::encoder {

/// Returns the graph's weights if it is equivalent to the native forward pass for every batch.
/// Otherwise returns the reason why it is unsupported.
std::variant<Transformer, std::string> recognize_transformer(std::shared_ptr<const GraphFile> file,
                                                             const Signature& signature);

}  // namespace gnomon::encoder
