#include "collection/query.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <set>

#include "collection/file_signature.h"
#include "collection/highlights.h"
#include "collection/passage_filter.h"
#include "collection/ranking.h"
#include "collection/storage.h"
#include "collection/stored_documents.h"
#include "collection/supplied_vectors.h"
#include "core/errors.h"
#include "search/inner_product.h"
#include "search/mmr.h"
#include "tokenizer/unicode.h"

namespace gnomon::collection {
namespace {

PassageHit read_hit(Connection& connection, const RankedPassage& passage,
                    StaleFileCache& stale_files) {
  auto row = connection.database().query(
      "SELECT path, id, line, metadata, passages.text, "
      // `line` is a record position; see make_record_position.
      "coalesce(line & 0xFFFFFFFF, first_line), coalesce(line & 0xFFFFFFFF, last_line), "
      "page, heading, signature, content_hash "
      "FROM passages JOIN documents ON document = documents.key "
      "LEFT JOIN files ON file = files.key WHERE passages.key = ?",
      {passage.key});
  if (!row.next()) {
    throw_error<FormatError>("{} is corrupt: passage {} is missing",
                             connection.file().path().native(), passage.key);
  }
  std::filesystem::path path;
  if (!row.is_null(0)) path = connection.get_path_codec().decode(row.get_bytes(0));
  const bool is_stale =
      !path.empty() && stale_files.is_stale(path, row.get_bytes(9), row.get_nullable_integer(10));
  std::string id(row.is_null(1) ? derive_id(path, row.get_nullable_integer(2)) : row.get_bytes(1));
  return {std::move(path),
          read_passage(row, 4),
          passage.score,
          std::move(id),
          std::string(row.get_bytes(3)),
          {},
          passage.vector_score,
          is_stale};
}

/// Estimates the IDF of the query's terms from the first hits and an even sample of passages, which
/// is enough to recognize common words and needs no postings.
std::vector<QueryTerm> estimate_query_terms(const ReadContext& context, std::string_view query,
                                            std::span<const RankedPassage> ranking) {
  constexpr size_t kSampledHitCount = 8;
  constexpr RowId kSampledPassageCount = 24;
  constexpr size_t kMaxSampledTextSize = 2048;
  QueryTermCounter counter(context.connection.get_analyzer(), query);
  // With one term, the IDF has no effect.
  if (std::vector<QueryTerm> terms = counter.compute_terms(); terms.size() < 2) return terms;
  std::set<RowId> keys;
  for (const RankedPassage& passage : ranking.first(std::min(ranking.size(), kSampledHitCount)))
    keys.insert(passage.key);
  for (RowId index = 0; index < kSampledPassageCount; ++index)
    keys.insert(context.snapshot.commit.next_key * index / kSampledPassageCount);
  RowId min_key = 0;
  for (const RowId key : keys) {
    if (key < min_key) continue;
    auto row = context.connection.database().query(
        "SELECT key, text FROM passages WHERE key >= ? ORDER BY key LIMIT 1", {key});
    if (!row.next()) break;
    min_key = row.get_integer(0) + 1;
    counter.add_passage(row.get_bytes(1).substr(0, kMaxSampledTextSize));
  }
  return counter.compute_terms();
}

/// One query's hits before reranking and MMR.
struct Candidates {
  std::vector<PassageHit> hits;
  /// A row per hit, if MMR is requested.
  Matrix vectors;
};

/// Retrieves the candidates of queries from one snapshot.
class CandidateRetriever {
 public:
  CandidateRetriever(Storage& storage, const ReadContext& context, const PassageFilter& filter,
                     const QueryOptions& options, size_t candidate_count)
      : storage_(storage),
        context_(context),
        options_(options),
        candidate_count_(candidate_count),
        allowed_keys_(filter.evaluate(context)) {}

  /// `queries` is empty, or has an element per row of `vectors`.
  std::vector<Candidates> retrieve_by_vectors(std::span<const std::string_view> queries,
                                              MatrixView vectors) {
    std::vector<Candidates> results;
    results.reserve(vectors.rows());
    for (const auto& ranking :
         rank_by_vectors(context_, storage_.vector_searcher(), vectors, allowed_keys_,
                         candidate_count_, options_.max_per_document)) {
      std::vector<QueryTerm> terms;
      if (!queries.empty())
        terms = estimate_query_terms(context_, queries[results.size()], ranking);
      results.push_back(read_candidates(ranking, terms));
    }
    return results;
  }

  /// `vectors` is empty in a keyword search.
  std::vector<Candidates> retrieve_with_keywords(std::span<const std::string_view> queries,
                                                 MatrixView vectors) {
    std::vector<Candidates> results;
    results.reserve(queries.size());
    Matrix vector(vectors.rows() > 0 ? 1 : 0, vectors.columns());
    for (const std::string_view query : queries) {
      if (vectors.rows() > 0)
        std::ranges::copy(vectors.row(results.size()), vector.values().begin());
      const KeywordQuery keywords(context_, query, storage_.thread_count());
      const std::vector<RankedPassage> ranking = rank_passages(
          {context_, storage_.vector_searcher(), query, vector, keywords, allowed_keys_},
          options_.mode, candidate_count_, options_.max_per_document);
      results.push_back(read_candidates(ranking, keywords.terms()));
    }
    return results;
  }

 private:
  Candidates read_candidates(std::span<const RankedPassage> ranking,
                             std::span<const QueryTerm> terms) {
    std::optional<Highlighter> highlighter;
    if (!terms.empty()) highlighter.emplace(context_.connection.get_analyzer(), terms);
    Candidates candidates;
    std::vector<RowId> keys;
    for (size_t byte_count = 0; const RankedPassage& passage : ranking) {
      check_cancellation(context_.stop);
      PassageHit& hit =
          candidates.hits.emplace_back(read_hit(context_.connection, passage, stale_files_));
      byte_count += hit.id.size() + hit.passage.text.size() + hit.metadata.size();
      if (byte_count > options_.max_bytes && !keys.empty()) {
        throw_error<InvalidArgument>("the first {} hits exceed the limit of {} bytes; reduce k",
                                     keys.size() + 1, options_.max_bytes);
      }
      if (highlighter) hit.highlights = highlighter->find_highlights(hit.passage.text);
      keys.push_back(passage.key);
    }
    if (options_.diversity)
      candidates.vectors = storage_.vector_searcher().get_vectors(context_, keys);
    return candidates;
  }

  Storage& storage_;
  const ReadContext& context_;
  const QueryOptions& options_;
  size_t candidate_count_;
  std::optional<KeySet> allowed_keys_;
  StaleFileCache stale_files_;
};

void validate_query_vectors(std::span<const std::string_view> queries, MatrixView vectors,
                            const QueryOptions& options) {
  if (options.mode == SearchMode::kKeyword)
    throw InvalidArgument(
        "a keyword search takes no vector; use the mode \"vector\" or \"hybrid\"");
  if (queries.empty() && options.reranker)
    throw InvalidArgument("a reranker requires a query text in addition to the vector");
  if (!queries.empty() && vectors.rows() != queries.size()) {
    throw_error<InvalidArgument>("vector has {} rows; expected one for each of {} queries",
                                 vectors.rows(), queries.size());
  }
  validate_vectors(vectors, "vector");
}

/// Applies the reranker and MMR, and keeps `options.k` hits. `query` is empty in a search by vector
/// alone, and `vectors` has a row per candidate if MMR is requested.
std::vector<PassageHit> select_hits(std::vector<PassageHit> candidates, const Matrix& vectors,
                                    Metric metric, std::string_view query,
                                    const QueryOptions& options) {
  std::vector<size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  if (options.reranker) order = rerank_hits(candidates, query, *options.reranker, options.stop);
  std::erase_if(order, [&](size_t index) { return candidates[index].score < options.min_score; });
  if (options.diversity && !order.empty()) {
    // Only a vector score has the scale of the similarities between vectors.
    const bool is_comparable =
        (options.mode == SearchMode::kVector || query.empty()) && !options.reranker;
    const float min_score = is_comparable ? 0 : candidates[order.back()].score;
    const float score_range =
        is_comparable ? 1 : std::max(candidates[order.front()].score - min_score, FLT_MIN);
    std::vector<float> scores;
    scores.reserve(order.size());
    for (const size_t index : order)
      scores.push_back((candidates[index].score - min_score) / score_range);
    const auto compute_similarity = [&](size_t i, size_t j) {
      const double score = search::compute_exact_score(
          metric, vectors.row(order[i]).data(), vectors.row(order[j]).data(), vectors.columns());
      return metric == Metric::kL2 ? -std::sqrt(-score) : score;
    };
    std::vector<size_t> selection =
        search::select_by_mmr(scores, options.k, options.diversity->relevance, compute_similarity);
    for (size_t& index : selection) index = order[index];
    order = std::move(selection);
  }
  std::vector<PassageHit> hits;
  for (const size_t index : std::span(order).first(std::min(order.size(), options.k)))
    hits.push_back(std::move(candidates[index]));
  return hits;
}

}  // namespace

void validate_queries(std::span<const std::string_view> queries, size_t k,
                      std::optional<size_t> max_per_document, std::optional<float> min_score) {
  for (size_t index = 0; index < queries.size(); ++index) {
    if (unicode::count_leading_whitespace_bytes(queries[index]) < queries[index].size()) continue;
    throw InvalidArgument(queries.size() == 1 ? "the query is empty"
                                              : fmt::format("query {} is empty", index));
  }
  if (k == 0) throw_error<InvalidArgument>("k is 0; expected at least 1");
  if (max_per_document == 0U)
    throw_error<InvalidArgument>("max_per_document is 0; expected at least 1");
  if (std::isnan(min_score.value_or(0))) throw_error<InvalidArgument>("min_score is NaN");
}

void apply_min_score(std::vector<PassageHit>& hits, std::optional<float> min_score) {
  std::erase_if(hits, [&](const PassageHit& hit) { return hit.score < min_score; });
}

std::vector<size_t> rerank_hits(std::span<PassageHit> hits, std::string_view query,
                                const Reranker& reranker, const std::stop_token& stop) {
  std::vector<std::string_view> texts;
  for (const PassageHit& hit : hits) texts.emplace_back(hit.passage.text);
  std::vector<size_t> order;
  for (const Ranked& ranked : reranker.rank(query, texts, {.stop = stop}))
    hits[order.emplace_back(ranked.index)].score = ranked.score;
  return order;
}

std::vector<std::vector<PassageHit>> search_collection(Storage& storage,
                                                       std::span<const std::string_view> queries,
                                                       MatrixView vectors,
                                                       const QueryOptions& options) {
  validate_queries(queries, options.k, options.max_per_document, options.min_score);
  const bool has_vectors = vectors.rows() > 0 || vectors.columns() > 0;
  if (has_vectors) validate_query_vectors(queries, vectors, options);
  check_cancellation(options.stop);
  const PassageFilter filter({options.where, options.under, options.include, options.exclude});
  size_t candidate_count = options.diversity
                               ? search::get_mmr_candidate_count(*options.diversity, options.k)
                               : options.k;
  if (options.reranker) candidate_count = std::max(candidate_count, kMinRerankCandidateCount);

  std::vector<std::vector<PassageHit>> hits(std::max(queries.size(), vectors.rows()));
  const CollectionEmbedder& model = storage.model();
  if (hits.empty() || model.is_undecided()) return hits;
  Matrix embedded_queries;
  if (has_vectors) {
    model.check_dimension(vectors, "vector");
  } else if (options.mode != SearchMode::kKeyword) {
    embedded_queries = model.get_embedder().embed_query(queries, {.stop = options.stop});
    vectors = embedded_queries;
  }
  std::vector<Candidates> candidates;
  storage.read_snapshot(options.stop, [&](const ReadContext& context) {
    CandidateRetriever retriever(storage, context, filter, options, candidate_count);
    candidates = options.mode == SearchMode::kVector || queries.empty()
                     ? retriever.retrieve_by_vectors(queries, vectors)
                     : retriever.retrieve_with_keywords(queries, vectors);
  });
  for (size_t index = 0; index < hits.size(); ++index) {
    hits[index] =
        select_hits(std::move(candidates[index].hits), candidates[index].vectors,
                    model.vector_format().metric, queries.empty() ? "" : queries[index], options);
  }
  return hits;
}

}  // namespace gnomon::collection
