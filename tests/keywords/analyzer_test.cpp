#include "keywords/analyzer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace gnomon::keywords {
namespace {

/// Returns the text of each token, separated by "|".
std::string join_tokens(std::string_view text) {
  Analyzer analyzer;
  std::string joined;
  for (const Token& token : analyzer.extract_tokens(text))
    joined.append(joined.empty() ? "" : "|").append(text, token.begin, token.end - token.begin);
  return joined;
}

std::vector<Term> extract_terms(std::string_view text) { return Analyzer().extract_terms(text); }

using TextPair = std::pair<std::string_view, std::string_view>;

TEST(Analyzer, SplitsWordsNamesAndUnspacedScripts) {
  for (const auto& [text, expected] : std::initializer_list<TextPair>{
           {"", ""},
           {"It's done... (really)--yes.", "It|s|done|really|yes"},
           {"parseHTTPServer", "parse|HTTP|parseHTTP|Server|HTTPServer|parseHTTPServer"},
           {"__max_retry__", "max|retry|max_retry"},
           {"self._getId-x", "self|get|Id|getId|x|getId-x|self._getId-x"},
           {"URLs x86 2nd XJ9000", "URLs|x86|2nd|XJ9000"},
           {"utf8 md5sum", "utf|8|utf8|md5|sum|md5sum"},
           {"1.2.3", "1|2|3|1.2.3"},
           {"\x1b[1;31mERROR\x1b[0m\x1b[Kdisk \x1b[3", "ERROR|disk"},
           {"v1.2.zip", "v1|2|zip|v1.2.zip|1.2"},
           {"C, C++ and C#. a#b C++17", "C|C++|and|C#|a|b|C++|17|C++17"},
           {"launch🥳now\u200Bhere Acme™", "launch|now|here|Acme|™"},
           {"a\xFF\xC3z", "a|z"},
           {"यह नई", "यह|नई"},
           {"图书馆。", "图|图书|书|书馆|馆"},
           {"会がある PCで", "会|会が|があ|ある|PC|で"},
           {"학교에서", "학|학교|교에|에서"},
           {"กินปลา", "กิ|กิน|นป|ปล|ลา"}}) {
    EXPECT_EQ(join_tokens(text), expected);
  }
}

TEST(Analyzer, AQueryWordKeepsItsTrailingDigits) {
  Analyzer analyzer;
  const Term term = extract_terms("sha256").back();
  EXPECT_EQ(analyzer.extract_query_terms("sha256 SHA256"), std::vector{term});
  EXPECT_EQ(std::ranges::count(extract_terms("computeSha256Sum"), term), 1);
}

TEST(Analyzer, EquivalentSpellingsShareTheirLastTerm) {
  for (const auto& [first, second] :
       std::initializer_list<TextPair>{{"Running", "runs"},
                                       {"pro\uFB01t", "profit"},
                                       {"ＲＯＵＴＥＲ", "router"},
                                       {"Café", "cafe"},
                                       {"cafe\u0301", "CAFÉ"},
                                       {"Straße", "STRASSE"},
                                       {"İzmir", "izmir"},
                                       {"ΟΔΌΣ", "οδος"},
                                       {"Ёж", "еж"},
                                       {"мо\u0301й", "мои\u0306"},
                                       {"книгами", "книгах"},
                                       {"किताबें", "किताब"},
                                       {"كَتَبَ", "كتب"},
                                       {"hy\u00ADphen", "hyphen"},
                                       {"ｶﾞｽ", "ガス"},
                                       {"\u1112\u1161\u11AB", "한"},
                                       {"\u2F24", "大"},
                                       {"ก\u0E48\u0E38", "ก\u0E38\u0E48"},
                                       {"max_retry", "MaxRetry"},
                                       {"JavaScript", "javascript"},
                                       {"utf-8", "UTF8"},
                                       {"v1.2.3", "1.2.3"}}) {
    EXPECT_EQ(extract_terms(first).back(), extract_terms(second).back()) << first;
  }
}

TEST(Analyzer, DistinctWordsHaveDistinctLastTerms) {
  for (const auto& [first, second] : std::initializer_list<TextPair>{{"мой", "мои"},
                                                                     {"її", "іі"},
                                                                     {"किताब", "कुतुब"},
                                                                     {"ガス", "カス"},
                                                                     {"C", "C++"},
                                                                     {"C#", "C++"},
                                                                     {"1.2", "12"},
                                                                     {"1.2.3", "3.2.1"}}) {
    EXPECT_NE(extract_terms(first).back(), extract_terms(second).back()) << first;
  }
}

TEST(Analyzer, ChunksAndCacheDoNotChangeTokens) {
  constexpr std::string_view kFragments[] = {"a",      "B", "ing", "7",  "_",    "-",
                                             ".",      "+", "#",   " ",  ",",    "é",
                                             "\u0301", "я", "中",  "한", "\xE4", "™"};
  std::mt19937 generator(0);
  Analyzer analyzer;
  WordSplitter reference;
  for (int iteration = 0; iteration < 100; ++iteration) {
    std::string text;
    for (size_t count = generator() % 2000; count > 0; --count)
      text += kFragments[generator() % std::size(kFragments)];
    const std::vector<Token>& expected = reference.split_text(text);
    ASSERT_EQ(analyzer.extract_tokens(text), expected) << text;
    ASSERT_TRUE(std::ranges::equal(analyzer.extract_terms(text), expected, {}, {}, &Token::term));
  }
}

}  // namespace
}  // namespace gnomon::keywords
