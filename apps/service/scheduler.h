#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/embedder.h"
#include "gnomon/reranker.h"

namespace gnomon::service {

struct EmbedParams {
  TextKind kind = TextKind::kAny;
  /// Replaces the prompt for `kind`.
  std::optional<std::string> prefix = {};
  /// If false, a text longer than the model's max_length throws RequestError (kLimitExceeded).
  bool truncate = true;
};

struct EmbedResult {
  /// [text_count, dimension], bitwise equal to the result of Embedder.
  Matrix vectors;
  /// [text_count], after truncation, including the prompt and special tokens.
  std::vector<size_t> token_counts;
};

/// Shares the models between concurrent requests, in micro-batches of bounded duration. All methods
/// are thread-safe, block until the work is complete, and throw Cancelled on a stop request.
class Scheduler {
 public:
  Scheduler(std::optional<Embedder> embedder, std::optional<Reranker> reranker);
  ~Scheduler();

  /// Requires an embedder.
  EmbedResult embed(std::span<const std::string_view> texts, const EmbedParams& params,
                    const std::stop_token& stop);
  /// Returns one entry per text, in input order. Requires a reranker. If `truncate` is false, a
  /// pair longer than the reranker's max_length throws InvalidArgument.
  std::vector<Ranked> score(std::string_view query, std::span<const std::string_view> texts,
                            bool truncate, const std::stop_token& stop);

  enum class TaskKind {
    kRead,       ///< A search, listing or tokenization.
    kLongRead,   ///< A search with reranking.
    kWrite,      ///< A deletion or a small upsert.
    kLongWrite,  ///< Any other upsert.
  };
  /// Runs `task` on the calling thread, in turn with other tasks of its kind. It is for library
  /// calls that cannot be split into micro-batches. `task` should pass `stop` to them, and may call
  /// `embed` and `score`.
  void run_task(TaskKind kind, const std::stop_token& stop, const std::function<void()>& task);

  size_t get_batch_count() const;
  size_t get_embedded_text_count() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gnomon::service
