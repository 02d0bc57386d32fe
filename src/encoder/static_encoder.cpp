#include "encoder/static_encoder.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/parallel.h"

namespace gnomon::encoder {
namespace {

constexpr size_t kTextsPerTask = 64;

class StaticEncoder final : public Encoder {
 public:
  StaticEncoder(Safetensors file, TokenId ignored_id, size_t thread_count)
      : file_(std::move(file)),
        table_(file_.get_matrix(is_model2vec(file_) ? "embeddings" : "embedding.weight")),
        ignored_id_(ignored_id),
        thread_count_(thread_count) {
    if (file_.contains("mapping")) row_indices_ = file_.read_indices("mapping", table_.rows);
    if (file_.contains("weights")) {
      token_weights_.resize(get_vocabulary_size());
      file_.get_tensor("weights", {get_vocabulary_size()}).read_row(0, token_weights_.data());
    }
  }

  size_t get_hidden_size() const override { return table_.columns; }
  size_t get_max_sequence_length() const override { return kNoLimit; }
  Precision get_precision() const override { return Precision::kF32; }
  bool has_pooled_output() const override { return true; }

  void encode(const TokenBatch& batch, const Pooling& /*pooling*/, float* output,
              ProgressCallback on_progress) const override {
    check_id_range(batch.ids, get_vocabulary_size(), "token id");
    std::atomic<size_t> completed_count = 0;
    parallel_for_blocks(batch.size(), kTextsPerTask, thread_count_,
                        [&](IndexRange texts, size_t worker) {
                          if (worker == 0) on_progress(completed_count);
                          std::vector<float> row(get_hidden_size());
                          for (size_t text = texts.begin; text < texts.end; ++text)
                            compute_mean(batch[text], row, output + text * get_hidden_size());
                          completed_count += texts.size();
                        });
  }

 private:
  size_t get_vocabulary_size() const {
    return row_indices_.empty() ? table_.rows : row_indices_.size();
  }

  void compute_mean(std::span<const TokenId> ids, std::span<float> row, float* sum) const {
    std::fill_n(sum, row.size(), 0.0F);
    size_t token_count = 0;
    for (const TokenId id : ids) {
      if (id == ignored_id_) continue;
      table_.read_row(row_indices_.empty() ? id : row_indices_[id], row.data());
      const float weight = token_weights_.empty() ? 1 : token_weights_[id];
      for (size_t i = 0; i < row.size(); ++i) sum[i] += weight * row[i];
      ++token_count;
    }
    for (size_t i = 0; token_count > 0 && i < row.size(); ++i)
      sum[i] /= static_cast<float>(token_count);
  }

  Safetensors file_;
  Tensor table_;
  TokenId ignored_id_;
  size_t thread_count_;
  // Both are indexed by token id, and are empty unless the model's tokens share rows.
  std::vector<size_t> row_indices_;
  std::vector<float> token_weights_;
};

}  // namespace

bool is_model2vec(const Safetensors& weights) { return weights.contains("embeddings"); }

std::unique_ptr<Encoder> make_static_encoder(Safetensors weights, TokenId ignored_id,
                                             size_t thread_count) {
  return std::make_unique<StaticEncoder>(std::move(weights), ignored_id, thread_count);
}

}  // namespace gnomon::encoder
