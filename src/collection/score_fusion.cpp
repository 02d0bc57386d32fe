#include "collection/score_fusion.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace gnomon::collection {
namespace {

constexpr size_t kVectorSampleSize = 128;
/// The evidence of a passage of mean length that has each query term once.
constexpr double kKeywordWeight = 6;
/// A pending passage's vector evidence is estimated as this multiple of its keyword evidence. At 0,
/// the nearest of the unrelated passages that have vectors would outrank a good keyword match.
constexpr double kPendingVectorWeight = 0.5;

/// Returns the passages with the lowest distinct text hashes: a random sample that depends only on
/// the collection's content.
std::vector<RowId> sample_passage_keys(sqlite::Database& database) {
  std::vector<RowId> keys;
  for (int64_t hash = INT64_MIN; keys.size() < kVectorSampleSize;) {
    auto row = database.query(
        "SELECT key, text_hash FROM vectors WHERE text_hash > ? ORDER BY text_hash LIMIT 1",
        {hash});
    if (!row.next()) break;
    keys.push_back(row.get_integer(0));
    hash = row.get_integer(1);
  }
  return keys;
}

}  // namespace

std::vector<FusedPassage> fuse_scores(const RankingQuery& query, size_t depth) {
  const ReadContext& context = query.context;
  const RowId key_count = context.snapshot.commit.next_key;
  std::unordered_map<RowId, float> vector_scores;
  const auto search_vectors = [&](size_t count, const std::optional<KeySet>& allowed_keys) {
    auto hits = query.vector_searcher.search(context, query.vector, count, allowed_keys);
    for (const search::Hit hit : hits) vector_scores[hit.id()] = hit.score();
    return hits;
  };
  std::vector<RowId> keys;
  for (const auto& hits : {search_vectors(depth, query.allowed_keys),
                           query.keywords.search(depth, query.allowed_keys)}) {
    for (const search::Hit hit : hits) keys.push_back(hit.id());
  }
  if (keys.empty()) return {};
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());

  const auto sample = context.snapshot.sample_keys.get(
      context.snapshot.commit.generation, context.stop,
      [&] { return sample_passage_keys(context.connection.database()); });
  const std::vector<RowId>& sample_keys = sample->value;
  std::optional<KeySet> unscored_keys(key_count);
  size_t unscored_count = 0;
  for (const std::vector<RowId>* list : {&std::as_const(keys), &sample_keys}) {
    for (const RowId key : *list) {
      if (vector_scores.contains(key)) continue;
      unscored_keys->insert({key, key + 1});
      ++unscored_count;
    }
  }
  if (unscored_count > 0) search_vectors(unscored_count, unscored_keys);

  const auto sample_size = static_cast<double>(std::max<size_t>(sample_keys.size(), 1));
  double mean = 0, variance = 0;
  for (const RowId key : sample_keys) mean += vector_scores[key] / sample_size;
  for (const RowId key : sample_keys)
    variance += std::pow(vector_scores[key] - mean, 2) / sample_size;
  const double vector_scale = variance > 0 ? 1 / std::sqrt(variance) : 0;
  // The lower bound keeps a query of only common words from counting as a full match.
  const double keyword_scale =
      kKeywordWeight / std::max<double>(query.keywords.get_idf_sum(),
                                        std::log(query.keywords.passage_count() + 1) / 2);

  const std::vector<float> keyword_scores = query.keywords.score_keys(keys);
  std::vector<FusedPassage> candidates;
  candidates.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const double keyword_evidence = keyword_scores[i] * keyword_scale;
    if (const auto found = vector_scores.find(keys[i]); found != vector_scores.end()) {
      const float vector_score = found->second;
      candidates.push_back(
          {keys[i], vector_score, (vector_score - mean) * vector_scale + keyword_evidence});
    } else {
      candidates.push_back({keys[i], std::nullopt, (1 + kPendingVectorWeight) * keyword_evidence});
    }
  }
  return candidates;
}

}  // namespace gnomon::collection
