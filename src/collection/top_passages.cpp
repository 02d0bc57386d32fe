#include "collection/top_passages.h"

#include <algorithm>
#include <unordered_map>

#include "collection/vector_similarity.h"
#include "documents/splitter.h"

namespace gnomon::collection {
namespace {

constexpr size_t kPassagesPerBatch = 4096;

}  // namespace

TopPassages::TopPassages(const Embedder& embedder, std::string_view query, size_t k,
                         const FileSearchOptions& options, size_t total_size)
    : embedder_(embedder),
      options_(options),
      k_(k),
      metric_(get_model_metric(embedder)),
      query_vector_(embedder.embed_query({&query, 1})),
      total_size_(total_size) {}

void TopPassages::add_passage(const std::filesystem::path& path, size_t document_index,
                              Passage passage, size_t completed_size) {
  batch_.push_back({{path, std::move(passage)}, document_index});
  completed_sizes_.push_back(std::min(completed_size, total_size_));
  if (batch_.size() == kPassagesPerBatch) score_batch();
}

void TopPassages::accept_file() {
  file_offset_ = batch_.size();
  if (file_hits_.empty()) return;
  std::ranges::move(file_hits_, std::back_inserter(hits_));
  file_hits_.clear();
  select_top_k(hits_);
}

void TopPassages::discard_file() {
  batch_.resize(file_offset_);
  completed_sizes_.resize(file_offset_);
  file_hits_.clear();
}

std::vector<PassageHit> TopPassages::finish() {
  score_batch();
  if (options_.on_progress) options_.on_progress(total_size_, total_size_);
  return {hits_.begin(), hits_.end()};
}

void TopPassages::score_batch() {
  std::vector<std::string> inputs;
  inputs.reserve(batch_.size());
  for (const PassageHit& hit : batch_)
    inputs.push_back(documents::format_embedding_input(hit.passage));
  const std::vector<std::string_view> texts(inputs.begin(), inputs.end());
  const auto report_progress = [&](size_t embedded_count, size_t /*total_count*/) {
    if (options_.on_progress && embedded_count > 0)
      options_.on_progress(completed_sizes_[embedded_count - 1], total_size_);
  };
  const Matrix vectors =
      embedder_.embed_document(texts, {.stop = options_.stop, .on_progress = report_progress});
  const Index index(vectors, {}, {.metric = metric_, .device = {Device::Kind::kCpu}, .threads = 1});
  // Every row is ranked, since those of the current file may yet be discarded.
  const Hits ranking = index.search(query_vector_, {.k = kPassagesPerBatch});
  for (size_t rank = 0; rank < ranking.per_query; ++rank) {
    const auto row = static_cast<size_t>(ranking.ids[rank]);
    std::vector<DocumentHit>& hits = row < file_offset_ ? hits_ : file_hits_;
    batch_[row].vector_score = batch_[row].score = to_similarity(metric_, ranking.scores[rank]);
    hits.push_back(std::move(batch_[row]));
  }
  select_top_k(hits_);
  select_top_k(file_hits_);
  batch_.clear();
  completed_sizes_.clear();
  file_offset_ = 0;
}

void TopPassages::select_top_k(std::vector<DocumentHit>& hits) const {
  std::ranges::stable_sort(hits, std::greater(), &PassageHit::score);
  std::unordered_map<size_t, size_t> counts;
  std::erase_if(hits, [&](const DocumentHit& hit) {
    return ++counts[hit.document_index] > options_.max_per_document.value_or(k_);
  });
  hits.resize(std::min(hits.size(), k_));
}

}  // namespace gnomon::collection
