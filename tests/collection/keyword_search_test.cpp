#include "collection/keyword_search.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "collection/storage.h"
#include "collection/writer.h"

namespace gnomon::collection {
namespace {

TEST(KeywordQuery, ScoresKeysAsItsSearchDoesAndInTheScaleOfItsIdfSum) {
  const std::filesystem::path directory = testing::TempDir() + fmt::format("keywords-{}", getpid());
  std::filesystem::create_directory(directory);
  Storage storage(directory / "c.db", {.model = {std::string(kDefaultModel)}});
  const std::vector<float> vector(storage.model().vector_format().dimension, 1);
  // The first write saves a segment, and the second stays in the tail. Each passage has 3 terms.
  size_t row_count = 0;
  for (const size_t end : {1100, 1150}) {
    storage.write({}, [&](Writer& writer) {
      for (UpdateReport report; row_count < end; ++row_count) {
        const std::string text = fmt::format("a{} b{}", row_count % 3, row_count % 50);
        const std::vector<EmbeddedPassage> passages{{{text, 1, 1, 0, "Heading"}, vector}};
        writer.put_document({std::to_string(row_count), text}, {}, &passages, report);
      }
    });
  }
  storage.read_snapshot({}, [&](const ReadContext& context) {
    const KeywordQuery query(context, "a0 b0 b0", 1);
    std::vector<RowId> keys(row_count);
    std::iota(keys.begin(), keys.end(), 0);
    std::vector<float> expected(row_count);
    for (const search::Hit hit : query.search(row_count, {})) expected[hit.id()] = hit.score();
    EXPECT_EQ(query.score_keys(keys), expected);
    EXPECT_FLOAT_EQ(expected[0], query.get_idf_sum());
    EXPECT_EQ(expected[1], 0);
    ASSERT_EQ(query.terms().size(), 2);
    EXPECT_EQ(query.terms()[0].document_frequency, 23);

    EXPECT_FLOAT_EQ(KeywordQuery(context, "missing", 1).get_idf_sum(), std::log(1151 / 0.5));
    EXPECT_EQ(KeywordQuery(context, "headings", 1).search(row_count, {}).size(), row_count);
    EXPECT_EQ(KeywordQuery(context, "?", 1).score_keys(keys), std::vector<float>(row_count));
  });
  std::filesystem::remove_all(directory);
}

}  // namespace
}  // namespace gnomon::collection
