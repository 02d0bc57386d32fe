#include "keywords/top_k_search.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace gnomon::keywords {
namespace {

using ScoredKey = std::pair<float, RowId>;

/// Random passages, split into random segments, with one query that has every term.
class RandomIndex {
 public:
  explicit RandomIndex(std::mt19937& generator) {
    const size_t term_count = 1 + generator() % 12;
    // With 8, no term is common enough for dense impacts.
    const size_t rarity = generator() % 3 == 0 ? 8 : 1;
    const bool has_key_gaps = generator() % 2 == 0;
    const float length_scale = 0.01F + 0.001F * (generator() % 100);
    std::vector<float> weights(term_count);
    for (float& weight : weights) weight = 0.01F * (1 + generator() % 900);
    for (size_t count = 1 + generator() % 6; count > 0; --count) {
      PostingsBuilder& builder = builders_.emplace_back();
      for (size_t row_count = 1 + generator() % 3000; row_count > 0; --row_count) {
        // Term 1 only varies the length. Term 2 + i is more common for a higher i.
        std::vector<Term> terms(generator() % 30, 1);
        std::vector<float> frequencies(term_count);
        for (size_t term = 0; term < term_count; ++term) {
          if (generator() % (rarity * (1 + (term_count - term) * (term_count - term))) != 0)
            continue;
          frequencies[term] = generator() % 2000 == 0 ? 300 : 1 + generator() % 3;
          terms.insert(terms.end(), frequencies[term], 2 + term);
        }
        std::ranges::shuffle(terms, generator);
        float score = 0;
        for (size_t term = 0; term < term_count; ++term) {
          score += compute_term_score(weights[term], frequencies[term],
                                      compute_length_norm(length_scale, terms.size()));
        }
        key_count += has_key_gaps && generator() % 100 == 0 ? 3 : 0;
        expected_scores.emplace_back(score, key_count);
        builder.add_row(key_count++, terms);
      }
      add_segment(builder, weights, length_scale, generator);
    }
  }

  std::vector<SegmentPostings> segments;
  /// In key order.
  std::vector<ScoredKey> expected_scores;
  RowId key_count = 0;

 private:
  void add_segment(const PostingsBuilder& builder, std::span<const float> weights,
                   float length_scale, std::mt19937& generator) {
    const RowTable& rows = builder.rows();
    const std::vector<Bucket> buckets = builder.build_buckets();
    segments.push_back({&rows, true, length_scale, {}});
    for (Term term = 2; term < 2 + weights.size(); ++term) {
      // Impacts outlive changes of the mean length.
      const ImpactBucket& bucket = buckets_.emplace_back(buckets[rows.get_bucket_index(term)], rows,
                                                         length_scale * (1 + generator() % 4) / 2);
      segments.back().terms.push_back({weights[term - 2], bucket.find_list(term)});
    }
  }

  std::deque<PostingsBuilder> builders_;
  std::deque<ImpactBucket> buckets_;
};

std::vector<uint8_t> generate_bitmap(RowId key_count, size_t percent, std::mt19937& generator) {
  std::vector<uint8_t> bitmap(key_count / 8 + 1);
  for (RowId key = 0; key < key_count; ++key)
    bitmap[key / 8] |= (generator() % 100 < percent ? 1 : 0) << key % 8;
  return bitmap;
}

TEST(KeywordTopK, EqualsBruteForceBitForBit) {
  std::mt19937 generator(0);
  for (int iteration = 0; iteration < 40; ++iteration) {
    const RandomIndex index(generator);
    for (size_t position = 0; const SegmentPostings& segment : index.segments) {
      for (size_t row = 0; row < segment.rows->keys.size(); ++row)
        ASSERT_EQ(segment.score_row(row), index.expected_scores[position++].first);
    }
    for (const size_t allowed_percent : {0, 1, 50, 100}) {
      const auto allowed = generate_bitmap(index.key_count, allowed_percent, generator);
      const auto removed = generate_bitmap(index.key_count, generator() % 20, generator);
      std::vector<ScoredKey> expected;
      std::ranges::copy_if(index.expected_scores, std::back_inserter(expected), [&](ScoredKey hit) {
        const RowId key = hit.second;
        return hit.first > 0 && ((allowed[key / 8] & ~removed[key / 8]) >> key % 8 & 1) != 0;
      });
      std::ranges::stable_sort(expected, std::greater(), &ScoredKey::first);
      KeyFilter filter{std::nullopt, {removed}};
      if (allowed_percent < 100) filter.allowed_keys = IdBitmap{allowed};
      for (const size_t k : {SIZE_MAX, size_t{100}, size_t{10}, size_t{1}}) {
        expected.resize(std::min(k, expected.size()));
        std::vector<ScoredKey> actual;
        for (const search::Hit hit : search_top_k(index.segments, k, filter, 2, {}))
          actual.emplace_back(hit.score(), hit.id());
        ASSERT_EQ(actual, expected) << "iteration = " << iteration << ", k = " << k;
      }
    }
  }
}

}  // namespace
}  // namespace gnomon::keywords
