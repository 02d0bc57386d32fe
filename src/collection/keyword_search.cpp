#include "collection/keyword_search.h"

#include <algorithm>
#include <numeric>

#include "core/bytes.h"
#include "keywords/top_k_search.h"

namespace gnomon::collection {
namespace {

using keywords::ImpactBucket;
using keywords::Posting;
using keywords::Term;

std::string to_cache_key(Term term) { return std::string(view_bytes(std::span(&term, 1))); }

CachedPostings load_postings(const ReadContext& context, const SegmentRecord& record) {
  CachedPostings postings{};
  if (record.analyzer_version == keywords::Analyzer::get_version()) {
    postings.rows = read_row_table(context.connection.database(), record);
  } else {
    const auto builder = build_postings(context.connection, record.keys, context.stop);
    postings.rows = builder.rows();
    postings.built_buckets = builder.build_buckets();
  }
  const std::vector<uint16_t>& term_counts = postings.rows.term_counts;
  postings.total_term_count = std::accumulate(term_counts.begin(), term_counts.end(), size_t{0});
  postings.buckets = std::make_unique<Versioned<ImpactBucket>[]>(postings.rows.get_bucket_count());
  return postings;
}

std::vector<uint16_t> find_removed_rows(const keywords::RowTable& rows,
                                        const KeySet& removed_keys) {
  std::vector<uint16_t> removed_rows;
  if (rows.keys.empty()) return removed_rows;
  auto position = rows.keys.begin();
  for (const RowId key : removed_keys.list_keys({rows.keys.front(), rows.keys.back() + 1})) {
    position = std::lower_bound(position, rows.keys.end(), key);
    if (*position == key) removed_rows.push_back(position - rows.keys.begin());
  }
  return removed_rows;
}

KeywordStatistics load_statistics(const ReadContext& context) {
  KeywordStatistics statistics{};
  size_t total_term_count = 0;
  for (const auto& [record, cache] : context.snapshot.segments) {
    check_cancellation(context.stop);
    const auto entry = cache->postings.get(context.snapshot.commit.generation, context.stop,
                                           [&] { return load_postings(context, record); });
    const keywords::RowTable& rows = entry->value.rows;
    std::vector<uint16_t> removed_rows = find_removed_rows(rows, context.snapshot.removed_keys);
    statistics.row_count += rows.keys.size() - removed_rows.size();
    total_term_count += entry->value.total_term_count;
    for (const uint16_t row : removed_rows) total_term_count -= rows.term_counts[row];
    statistics.segments.push_back({entry, std::move(removed_rows)});
  }
  statistics.length_scale = keywords::compute_length_scale(statistics.row_count, total_term_count);
  return statistics;
}

/// Returns how many of `postings` are in `rows`, by binary searches in the longer of the two.
size_t count_postings_in_rows(std::span<const Posting> postings, std::span<const uint16_t> rows) {
  if (rows.size() < postings.size()) {
    return std::ranges::count_if(rows, [&](uint16_t row) {
      return std::ranges::binary_search(postings, row, {}, &Posting::row);
    });
  }
  return std::ranges::count_if(
      postings, [&](Posting posting) { return std::ranges::binary_search(rows, posting.row); });
}

/// Each step runs over all segments, so that their cache misses overlap.
CachedTerm load_term(const ReadContext& context, const KeywordStatistics& statistics, Term term) {
  for (const auto& [postings, removed_rows] : statistics.segments)
    __builtin_prefetch(&postings->value.buckets[postings->value.rows.get_bucket_index(term)]);
  CachedTerm cached{};
  cached.segments.reserve(statistics.segments.size());
  for (size_t index = 0; index < statistics.segments.size(); ++index) {
    const CachedPostings& postings = statistics.segments[index].postings->value;
    const size_t bucket_index = postings.rows.get_bucket_index(term);
    const auto load_bucket = [&] {
      const SegmentRecord& record = context.snapshot.segments[index].record;
      return ImpactBucket(postings.built_buckets.empty()
                              ? read_bucket(context.connection.database(), record, bucket_index)
                              : postings.built_buckets[bucket_index],
                          postings.rows, statistics.length_scale);
    };
    auto bucket = postings.buckets[bucket_index].get(context.snapshot.commit.generation,
                                                     context.stop, load_bucket);
    bucket->value.prefetch_entry(term);
    cached.segments.push_back({index, std::move(bucket), {}});
  }
  for (auto& [index, bucket, list] : cached.segments) {
    list = bucket->value.find_list(term);
    cached.document_frequency +=
        list.postings.size() -
        count_postings_in_rows(list.postings, statistics.segments[index].removed_rows);
  }
  if (cached.document_frequency == 0) return {};
  std::erase_if(cached.segments, [](const auto& segment) { return segment.list.postings.empty(); });
  return cached;
}

}  // namespace

KeywordQuery::KeywordQuery(const ReadContext& context, std::string_view query, size_t thread_count)
    : context_(context), thread_count_(thread_count) {
  const std::vector<Term> terms = context.connection.get_analyzer().extract_query_terms(query);
  const Snapshot& snapshot = context.snapshot;
  const auto statistics_entry = snapshot.keyword_statistics.get(
      snapshot.commit.generation, context.stop, [&] { return load_statistics(context); });
  owners_.push_back(statistics_entry);
  const KeywordStatistics& statistics = statistics_entry->value;
  passage_count_ = statistics.row_count;
  if (terms.empty()) return;
  std::vector<std::pair<Term, const CachedTerm*>> cached_terms;
  for (const Term term : terms) {
    check_cancellation(context.stop);
    auto entry = snapshot.keyword_terms.get(to_cache_key(term))
                     ->get(snapshot.commit.generation, context.stop,
                           [&] { return load_term(context, statistics, term); });
    cached_terms.emplace_back(term, &entry->value);
    owners_.push_back(std::move(entry));
  }
  std::ranges::stable_sort(cached_terms, {},
                           [](const auto& pair) { return pair.second->document_frequency; });

  for (const auto& [postings, removed_rows] : statistics.segments) {
    segments_.push_back(
        {&postings->value.rows, !removed_rows.empty(), statistics.length_scale, {}});
    segments_.back().terms.reserve(terms.size());
  }
  for (const auto [term, cached] : cached_terms) {
    const double idf = keywords::compute_idf(cached->document_frequency, statistics.row_count);
    terms_.push_back({term, cached->document_frequency, static_cast<float>(idf)});
    const auto weight = static_cast<float>(idf * (keywords::kBm25K1 + 1));
    for (const CachedTerm::Segment& segment : cached->segments)
      segments_[segment.index].terms.push_back({weight, segment.list});
  }
}

std::vector<search::Hit> KeywordQuery::search(size_t k,
                                              const std::optional<KeySet>& allowed_keys) const {
  const keywords::KeyFilter filter{
      allowed_keys ? std::optional(allowed_keys->as_id_bitmap()) : std::nullopt,
      context_.snapshot.removed_keys.as_id_bitmap()};
  return keywords::search_top_k(segments_, k, filter, thread_count_, context_.stop);
}

std::vector<float> KeywordQuery::score_keys(std::span<const RowId> keys) const {
  const auto& snapshot_segments = context_.snapshot.segments;
  std::vector<float> scores(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    check_cancellation(context_.stop);
    const size_t index =
        std::ranges::upper_bound(snapshot_segments, keys[i], {},
                                 [](const auto& segment) { return segment.record.keys.end; }) -
        snapshot_segments.begin();
    if (index >= segments_.size()) continue;
    const std::vector<RowId>& row_keys = segments_[index].rows->keys;
    const auto position = std::ranges::lower_bound(row_keys, keys[i]);
    if (position != row_keys.end() && *position == keys[i])
      scores[i] = segments_[index].score_row(position - row_keys.begin());
  }
  return scores;
}

float KeywordQuery::get_idf_sum() const {
  double sum = 0;
  for (const QueryTerm& term : terms_) sum += term.idf;
  return static_cast<float>(sum);
}

}  // namespace gnomon::collection
