#include "service/scheduler.h"

#include <algorithm>
#include <atomic>

#include "service/batch_queue.h"
#include "service/fair_semaphore.h"
#include "service/request_error.h"
#include "support/cancellation.h"
#include "support/errors.h"

namespace gnomon::service {
namespace {

/// The tokenizer's workspace for a text without word boundaries is many times the text's size, so
/// requests with a longer text are tokenized one at a time.
constexpr size_t kMaxConcurrentlyTokenizedBytes = size_t{64} << 10;

std::vector<size_t> get_sequence_lengths(const TokenBatch& batch) {
  std::vector<size_t> lengths(batch.size());
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = batch[i].size();
  return lengths;
}

class EmbedJob final : public BatchJob {
 public:
  EmbedJob(const Embedder& embedder, TokenBudget& budget, std::atomic<size_t>& batch_count,
           const TokenizedTexts& texts, Matrix& vectors)
      : BatchJob(budget, texts.unpooled_token_count, get_sequence_lengths(texts.batch)),
        embedder_(embedder),
        batch_count_(batch_count),
        texts_(texts),
        vectors_(vectors) {}

 private:
  void run_batch(std::span<const JobSlice> batch) override {
    std::vector<TokenId> ids;
    std::vector<int32_t> type_ids;
    std::vector<size_t> offsets = {0};
    for (const auto& [job, begin, end] : batch) {
      const TokenBatch& source = static_cast<EmbedJob*>(job)->texts_.batch;
      if (!source.type_ids.empty()) {
        type_ids.insert(type_ids.end(), source.type_ids.data() + source.offsets[begin],
                        source.type_ids.data() + source.offsets[end]);
      }
      for (size_t i = begin; i < end; ++i) {
        ids.insert(ids.end(), source[i].begin(), source[i].end());
        offsets.push_back(ids.size());
      }
    }
    const Matrix vectors =
        embedder_.embed_tokenized({{ids, type_ids, offsets, {}}, texts_.unpooled_token_count});
    ++batch_count_;
    const size_t dimension = vectors.columns();
    for (const float* source = vectors.values().data(); const auto& [job, begin, end] : batch) {
      float* destination = static_cast<EmbedJob*>(job)->vectors_.values().data();
      std::copy_n(source, (end - begin) * dimension, destination + begin * dimension);
      source += (end - begin) * dimension;
    }
  }

  const Embedder& embedder_;
  std::atomic<size_t>& batch_count_;
  const TokenizedTexts& texts_;
  Matrix& vectors_;
};

std::vector<size_t> estimate_pair_lengths(std::string_view query,
                                          std::span<const std::string_view> texts,
                                          size_t max_length) {
  std::vector<size_t> lengths;
  for (const std::string_view text : texts) {
    const size_t byte_count = query.size() + text.size();
    // The last term stands for copying and tokenizing the bytes beyond max_length.
    lengths.push_back(std::min(byte_count / 3 + 4, max_length) + byte_count / 256);
  }
  return lengths;
}

class RerankJob final : public BatchJob {
 public:
  RerankJob(const Reranker& reranker, TokenBudget& budget, std::string_view query,
            std::span<const std::string_view> texts, bool truncate, std::span<Ranked> scores)
      : BatchJob(budget, 0, estimate_pair_lengths(query, texts, reranker.max_length())),
        reranker_(truncate ? reranker : reranker.without_truncation()),
        query_(query),
        texts_(texts),
        truncates_(truncate),
        scores_(scores) {}

 private:
  void run_batch(std::span<const JobSlice> batch) override {
    for (const auto& [job, begin, end] : batch)
      static_cast<RerankJob*>(job)->score_range(begin, end);
  }

  void score_range(size_t begin, size_t end) try {
    for (Ranked ranked : reranker_.rank(query_, texts_.subspan(begin, end - begin))) {
      ranked.index += begin;
      scores_[ranked.index] = ranked;
    }
  } catch (const InvalidArgument&) {
    if (truncates_) throw;
    // The library's index is relative to `begin`. BatchQueue narrows the range to one text.
    throw_error<InvalidArgument>(
        "text {} and the query have more than max_length = {} tokens, and truncate is false", begin,
        reranker_.max_length());
  }

  Reranker reranker_;
  std::string_view query_;
  std::span<const std::string_view> texts_;
  bool truncates_;
  std::span<Ranked> scores_;
};

}  // namespace

class Scheduler::Impl {
 public:
  Impl(std::optional<Embedder> embedder, std::optional<Reranker> reranker)
      : embedder(std::move(embedder)), reranker(std::move(reranker)) {}

  TokenizedTexts tokenize_texts(std::span<const std::string_view> texts, const EmbedParams& params,
                                const std::stop_token& stop) try {
    const bool has_long_text = std::ranges::any_of(
        texts, [](std::string_view text) { return text.size() > kMaxConcurrentlyTokenizedBytes; });
    const auto permit = has_long_text ? long_tokenization_slot.acquire(1, stop) : nullptr;
    return embedder.value().tokenize(texts, params.kind, params.prefix, params.truncate);
  } catch (const InvalidArgument& error) {
    if (params.truncate) throw;
    throw RequestError{RequestError::Kind::kLimitExceeded, error.what()};
  }

  void run_job(BatchJob& job, const std::stop_token& stop) {
    (job.has_oversized_sequence() ? oversized_queue : queue).run_job(job, stop);
  }

  std::optional<Embedder> embedder;
  std::optional<Reranker> reranker;
  size_t thread_count = embedder ? embedder->runtime().threads : default_threads();
  TokenBudget embedder_budget{thread_count, embedder ? embedder->dimension() : 1};
  TokenBudget reranker_budget{thread_count, 1};
  std::atomic<size_t> batch_count = 0;
  std::atomic<size_t> embedded_text_count = 0;
  FairSemaphore long_tokenization_slot{1};
  /// Tasks run concurrently with the batches, so the operating system preempts them.
  FairSemaphore read_slots{2 * thread_count};
  FairSemaphore long_read_slot{1};
  FairSemaphore write_slots{4};
  FairSemaphore long_write_slot{1};
  BatchQueue queue;
  /// A sequence cannot be split, so those that would delay `queue` run concurrently with it.
  BatchQueue oversized_queue;
};

Scheduler::Scheduler(std::optional<Embedder> embedder, std::optional<Reranker> reranker)
    : impl_(std::make_unique<Impl>(std::move(embedder), std::move(reranker))) {}

Scheduler::~Scheduler() = default;

EmbedResult Scheduler::embed(std::span<const std::string_view> texts, const EmbedParams& params,
                             const std::stop_token& stop) {
  const TokenizedTexts tokens = impl_->tokenize_texts(texts, params, stop);
  EmbedResult result{Matrix(texts.size(), impl_->embedder->dimension()),
                     get_sequence_lengths(tokens.batch)};
  EmbedJob job(*impl_->embedder, impl_->embedder_budget, impl_->batch_count, tokens,
               result.vectors);
  impl_->run_job(job, stop);
  impl_->embedded_text_count += texts.size();
  return result;
}

std::vector<Ranked> Scheduler::score(std::string_view query,
                                     std::span<const std::string_view> texts, bool truncate,
                                     const std::stop_token& stop) {
  std::vector<Ranked> scores(texts.size());
  RerankJob job(impl_->reranker.value(), impl_->reranker_budget, query, texts, truncate, scores);
  impl_->run_job(job, stop);
  return scores;
}

void Scheduler::run_task(TaskKind kind, const std::stop_token& stop,
                         const std::function<void()>& task) {
  FairSemaphore& slots = kind == TaskKind::kRead       ? impl_->read_slots
                         : kind == TaskKind::kLongRead ? impl_->long_read_slot
                         : kind == TaskKind::kWrite    ? impl_->write_slots
                                                       : impl_->long_write_slot;
  const FairSemaphore::Permit permit = slots.acquire(1, stop);
  check_cancellation(stop);
  task();
}

size_t Scheduler::get_batch_count() const { return impl_->batch_count; }
size_t Scheduler::get_embedded_text_count() const { return impl_->embedded_text_count; }

}  // namespace gnomon::service
