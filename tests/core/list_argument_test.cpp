#include "gnomon/list_argument.h"

#include <gtest/gtest.h>

#include <list>

#include "gnomon/gnomon.h"

namespace gnomon {
namespace {

using StringVector = std::vector<std::string>;

StringVector copy_texts(const TextList& texts) { return {texts.begin(), texts.end()}; }

template <class T>
std::vector<T> copy_elements(const ListArgument<T>& values) {
  return {values.begin(), values.end()};
}

TEST(ListArgument, AcceptsBracedListsOfAnyLength) {
  EXPECT_EQ(copy_texts({}), StringVector());
  EXPECT_EQ(copy_texts({"a"}), StringVector({"a"}));
  const StringVector expected = {"a", "bc"};
  EXPECT_EQ(copy_texts({"a", "bc"}), expected);
  EXPECT_EQ(copy_texts({{"a", "bc"}}), expected);
  EXPECT_EQ(copy_texts({std::string("a"), expected[1]}), expected);
  EXPECT_EQ(copy_elements<std::string>({"a", "bc"}), expected);
  EXPECT_EQ(copy_elements<std::string>({{"a", "bc"}}), expected);
}

TEST(ListArgument, TreatsAStringOrAPathAsOneValue) {
  const StringVector expected = {"a/b"};
  EXPECT_EQ(copy_texts("a/b"), expected);
  EXPECT_EQ(copy_texts(std::string("a/b")), expected);
  EXPECT_EQ(copy_elements<std::string>(std::string_view("a/b")), expected);
  const std::filesystem::path path = "a/b";
  EXPECT_EQ(copy_elements<std::filesystem::path>(path), std::vector(1, path));
  EXPECT_EQ(copy_elements<std::filesystem::path>(expected), std::vector(1, path));
}

TEST(ListArgument, AcceptsRangesWithoutCopyingTexts) {
  const StringVector expected = {"a", "bc"};
  EXPECT_EQ(TextList(expected)[1].data(), expected[1].data());
  EXPECT_EQ(copy_texts(std::list<const char*>{"a", "bc"}), expected);
  const std::vector<Document> documents = {{"1", "a"}, {"2", "bc"}};
  EXPECT_EQ(copy_texts(documents | std::views::transform(&Document::text)), expected);
  const auto copy_text = [](const Document& document) { return document.text; };
  static_assert(
      !std::convertible_to<decltype(documents | std::views::transform(copy_text)), TextList>);
  static_assert(!std::convertible_to<std::vector<int64_t>, ListArgument<TokenId>>);
}

TEST(ListArgument, AcceptsTheArgumentsOfASpan) {
  const std::vector<std::string_view> views = {"a", "bc"};
  EXPECT_EQ(TextList(views).data(), views.data());
  EXPECT_EQ(copy_texts({views.data(), 1}), StringVector({"a"}));
  EXPECT_EQ(copy_texts({views.begin() + 1, views.end()}), StringVector({"bc"}));
}

TEST(ListArgument, AcceptsBracedAggregates) {
  const std::vector<Document> expected = {Document{"1", "a"}, Document{"2", "b"}};
  EXPECT_EQ(copy_elements<Document>({{"1", "a"}}), std::vector(1, expected[0]));
  EXPECT_EQ(copy_elements<Document>({{.id = "1", .text = "a"}}), std::vector(1, expected[0]));
  EXPECT_EQ(copy_elements<Document>({{"1", "a"}, {"2", "b"}}), expected);
  EXPECT_EQ(copy_elements<Document>({{{"1", "a"}, {"2", "b"}}}), expected);
  static_assert(!std::convertible_to<const char*, ListArgument<Document>>);
}

// Each call must select exactly one overload.
template <class Texts>
concept AcceptedByEveryMethod =
    requires(const Embedder& embedder, const Reranker& reranker, const Tokenizer& tokenizer,
             const BatchEncoder& encoder, Collection& collection, const Texts& texts) {
      embedder.embed(texts);
      embedder.embed(texts, encoder);
      embedder.embed({"a", "b"}, {.prefix = "c"});
      embedder.embed_query("a");
      embedder.embed_document({"a"});
      embedder.embed_tokens(texts);
      embedder.embed_on_device(texts);
      embedder.embed_ids({1, 2});
      reranker.score("a", texts);
      reranker.rank("a", {"b", "c"});
      reranker.score_pairs({{"a", "b"}, {"c", "d"}});
      tokenizer.encode_batch(texts);
      tokenizer.encode_pairs(texts, {"a", "b"});
      tokenizer.decode({1, 2});
      encoder.encode(texts, texts);
      encoder.encode({"a", "b"}, {"c", "d"});
      encoder.encode(texts, std::nullopt);
      encoder.encode(texts, std::optional<std::span<const std::string_view>>());
      collection.index({"a", "b"});
      collection.upsert({{"a", "b"}});
      collection.upsert({{"a", "b"}}, Matrix());
      collection.update_metadata({"a"}, {"{}"});
      collection.remove(texts);
      collection.remove_paths({"a"});
      collection.search_batch(texts);
      search_files(embedder, "a", {"b"});
    };
static_assert(AcceptedByEveryMethod<StringVector>);
static_assert(AcceptedByEveryMethod<std::vector<std::string_view>>);

}  // namespace
}  // namespace gnomon
