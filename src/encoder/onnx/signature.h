#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "encoder/onnx/graph_file.h"
#include "gnomon/engine.h"
#include "gnomon/precision.h"

namespace gnomon::encoder {

/// The inputs of a graph, and the output to read.
struct Signature {
  enum class InputKind {
    kTokenIds,
    kAttentionMask,
    kTypeIds,
    kPositionIds,
    kPastKeyValues,
    kUseCacheBranch
  };
  struct Input {
    onnx::ValueInfo value_info;
    InputKind kind;
  };
  /// Selects among several outputs if `GraphOptions::output` is empty.
  enum class OutputPreference { kTokens, kSentenceOrTokens, kLogits };

  Signature(const GraphFile& file, const GraphOptions& options, OutputPreference preference);

  const onnx::ValueInfo* find_input(InputKind kind) const;

  std::vector<Input> inputs;
  onnx::ValueInfo output;
  /// 0 for a dynamic axis.
  size_t fixed_batch_size = 0;
  size_t fixed_sequence_length = 0;
  /// The number of usable rows in the position embedding table, if it can be inferred from the
  /// graph.
  std::optional<size_t> position_count;
  /// If set, one activation scale covers the batch, so a text's result would depend on the other
  /// texts in it.
  bool quantizes_dynamically = false;
  Precision precision = Precision::kF32;
};

}  // namespace gnomon::encoder
