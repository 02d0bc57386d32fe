#include "documents/splitter.h"

#include <gtest/gtest.h>

#include "gnomon/error.h"

namespace gnomon::documents {
namespace {

TEST(Splitter, PassagesKeepPagesAndSourceLines) {
  StructuredTextBuilder builder;
  builder.set_page(1);
  builder.set_source_lines(10, 10);
  builder.add_heading(1, "Pumps");
  builder.set_source_lines(20, 22);
  builder.add_block(BlockKind::kProse, "One.");
  builder.set_page(2);
  builder.set_source_lines(30, 31);
  builder.add_block(BlockKind::kProse, "Two.");
  const auto [text, structure, omissions] = builder.finish();
  const std::vector<Passage> expected = {{"Pumps\n\nOne.", 10, 22, 1, "Pumps"},
                                         {"Two.", 30, 31, 2, "Pumps"}};
  EXPECT_EQ(split_document(text, structure, Embedder(std::string(kDefaultModel)), 256), expected);
}

TEST(Splitter, SplitPassagesCountsThePrefix) {
  const Embedder embedder{std::string(kDefaultModel)};
  const std::string prefix = "a short passage: ";
  const std::vector<Passage> expected = {{"One two three.", 1, 1}, {"Four five six.", 2, 2}};
  EXPECT_EQ(split_passages("One two three.\r\nFour five six.\r\n", embedder, prefix, 10), expected);
  EXPECT_EQ(split_passages("One two three.\r\nFour five six.\r\n", embedder, "", 10).size(), 1);
  EXPECT_TRUE(split_passages(" \n", embedder).empty());
  EXPECT_THROW(split_passages("One", embedder, prefix, 6), InvalidArgument);
  EXPECT_THROW(split_passages("One", embedder, prefix, kMaxPassageLength + 1), InvalidArgument);
}

}  // namespace
}  // namespace gnomon::documents
