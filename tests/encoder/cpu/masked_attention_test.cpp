// Windows, causal masks, grouped KV heads and sequences of several key blocks.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "encoder/cpu/attention.h"
#include "encoder/kernel_inputs.h"
#include "instruction_sets.h"

namespace gnomon::encoder::cpu {
namespace {

/// Two query heads that share a KV head. A row is [q0, q1, k, v].
struct GroupedHeads {
  GroupedHeads(size_t head_dim, size_t token_count, size_t window, bool is_causal)
      : config{2, 1, head_dim, 2 / std::sqrt(static_cast<float>(head_dim)), window, is_causal},
        token_count(token_count),
        qkv(test::make_random_values(token_count * 4 * head_dim, 7)) {}

  size_t get_stride() const { return 4 * config.head_dim; }

  /// Rows that `queries` do not attend to are NaN, so reading one would show.
  test::Floats run(Precision precision, IndexRange queries, size_t thread_count) const {
    const IndexRange keys = get_visible_keys(config, queries, token_count);
    test::Floats rows(qkv.size(), NAN);
    std::copy_n(&qkv[keys.begin * get_stride()], keys.size() * get_stride(),
                &rows[keys.begin * get_stride()]);
    compute_attention({config, rows.data(), &rows[2 * config.head_dim], &rows[3 * config.head_dim],
                       get_stride(), token_count, queries},
                      precision, thread_count);
    return rows;
  }

  /// Returns the output of one head for one query.
  std::vector<double> compute_reference(size_t query, size_t head) const {
    const size_t head_dim = config.head_dim;
    std::vector<double> output(head_dim);
    double total = 0;
    for (size_t key = 0; key < token_count; ++key) {
      if (std::max(key, query) - std::min(key, query) > config.window) continue;
      if (config.is_causal && key > query) continue;
      const float* key_row = &qkv[key * get_stride() + 2 * head_dim];
      double score = 0;
      for (size_t i = 0; i < head_dim; ++i)
        score += double{qkv[query * get_stride() + head * head_dim + i]} * key_row[i];
      const double weight = std::exp(score * config.scale);
      for (size_t i = 0; i < head_dim; ++i) output[i] += weight * key_row[head_dim + i];
      total += weight;
    }
    for (double& value : output) value /= total;
    return output;
  }

  AttentionConfig config;
  size_t token_count;
  test::Floats qkv;
};

void for_each_attention_case(
    const std::function<void(const GroupedHeads&, Precision, double)>& body) {
  const GroupedHeads cases[] = {{32, 530, kNoLimit, false}, {26, 530, 64, false},
                                {32, 300, kNoLimit, true},  {18, 530, 3, true},
                                {16, 270, 0, false},        {512, 40, 9, false}};
  const std::pair<Precision, double> tolerances[] = {{Precision::kF32, 1e-5},
                                                     {Precision::kInt16, 3e-3},
                                                     {Precision::kBF16, 3e-2},
                                                     {Precision::kInt8, 6e-2}};
  for_each_instruction_set([&] {
    for (const GroupedHeads& heads : cases) {
      SCOPED_TRACE(heads.config.window);
      for (const auto& [precision, tolerance] : tolerances) body(heads, precision, tolerance);
    }
  });
}

TEST(MaskedAttention, MatchesTheReference) {
  for_each_attention_case([](const GroupedHeads& heads, Precision precision, double tolerance) {
    const test::Floats actual = heads.run(precision, {0, heads.token_count}, 1);
    for (size_t query = 0; query < heads.token_count; query += 5) {
      const size_t head = query % 2;
      const std::vector<double> expected = heads.compute_reference(query, head);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_NEAR(actual[query * heads.get_stride() + head * expected.size() + i], expected[i],
                    tolerance)
            << "query = " << query;
      }
    }
  });
}

TEST(MaskedAttention, BitsDependOnNeitherTheQueryRangeNorTheThreadCount) {
  for_each_attention_case([](const GroupedHeads& heads, Precision precision, double /*tolerance*/) {
    const size_t count = heads.token_count;
    const test::Floats expected = heads.run(precision, {0, count}, 1);
    for (const IndexRange queries :
         {IndexRange{0, 1}, {count - 1, count}, {count / 2 - 9, count - 7}}) {
      const test::Floats actual = heads.run(precision, queries, 3);
      const size_t offset = queries.begin * heads.get_stride();
      EXPECT_TRUE(std::equal(&actual[offset], actual.data() + queries.end * heads.get_stride(),
                             &expected[offset]))
          << "first query = " << queries.begin;
    }
  });
}

}  // namespace
}  // namespace gnomon::encoder::cpu
