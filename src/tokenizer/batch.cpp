#include "tokenizer/batch.h"

#include <algorithm>
#include <vector>

#include "core/parallel.h"

namespace gnomon::tokenizer {
namespace {

constexpr size_t kChunkBytes = size_t{16} << 10;
constexpr size_t kPerTextOverheadBytes = 16;

struct TokenBatchStorage {
  EncodedSequences sequences;
  std::vector<size_t> offsets;
};

/// Consecutive texts that one worker encodes.
struct TextChunk {
  size_t text_begin;
  size_t text_end = 0;
  size_t worker = 0;
  size_t output_offset = 0;  // In tokens, within the worker's output.
};

struct alignas(64) WorkerOutput : EncodedSequences {};

}  // namespace

TokenBatch encode_batch(const SequenceEncoder& encoder, std::span<const std::string_view> texts,
                        std::span<const std::string_view> pairs, size_t thread_count,
                        size_t first_text_index) {
  std::vector<TextChunk> chunks;
  size_t estimated_token_count = 0;
  for (size_t i = 0, chunk_bytes = kChunkBytes; i < texts.size(); ++i) {
    if (chunk_bytes >= kChunkBytes) {
      chunks.push_back({i});
      chunk_bytes = 0;
    }
    const size_t text_bytes = texts[i].size() + (pairs.empty() ? 0 : pairs[i].size());
    chunk_bytes += text_bytes + kPerTextOverheadBytes;
    estimated_token_count += std::min(text_bytes / 2, kChunkBytes) + 2;
    chunks.back().text_end = i + 1;
  }

  const auto storage = std::make_shared<TokenBatchStorage>();
  std::vector<size_t>& offsets = storage->offsets;
  offsets.resize(texts.size() + 1);
  std::vector<WorkerOutput> outputs(std::clamp<size_t>(chunks.size(), 1, thread_count));
  parallel_for(chunks.size(), thread_count, [&](size_t chunk_index, size_t worker) {
    TextChunk& chunk = chunks[chunk_index];
    EncodedSequences& output = outputs[worker];
    if (output.ids.empty()) output.ids.prepare_append(estimated_token_count / outputs.size());
    chunk.worker = worker;
    chunk.output_offset = output.ids.size();
    for (size_t i = chunk.text_begin; i < chunk.text_end; ++i) {
      const size_t initial_token_count = output.ids.size();
      encoder.encode(texts[i], pairs.empty() ? "" : pairs[i], first_text_index + i, output);
      offsets[i + 1] = output.ids.size() - initial_token_count;
    }
  });
  for (size_t i = 0; i < texts.size(); ++i) offsets[i + 1] += offsets[i];

  EncodedSequences& merged = storage->sequences;
  if (outputs[0].ids.size() == offsets.back()) {
    merged = std::move(outputs[0]);
  } else {
    merged.ids.reset(offsets.back());
    merged.type_ids.reset(encoder.writes_type_ids() ? offsets.back() : 0);
    parallel_for(chunks.size(), thread_count, [&](size_t chunk_index, size_t /*worker*/) {
      const auto& [text_begin, text_end, worker, output_offset] = chunks[chunk_index];
      for (const auto field : {&EncodedSequences::ids, &EncodedSequences::type_ids}) {
        if ((merged.*field).empty()) continue;
        std::copy_n((outputs[worker].*field).data() + output_offset,
                    offsets[text_end] - offsets[text_begin],
                    (merged.*field).data() + offsets[text_begin]);
      }
    });
  }
  return {merged.ids, merged.type_ids, offsets, storage};
}

}  // namespace gnomon::tokenizer
