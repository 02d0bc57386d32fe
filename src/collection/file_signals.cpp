#include "collection/file_signals.h"

#include <algorithm>
#include <ranges>

#include "documents/ascii.h"
#include "documents/code_structure.h"
#include "formats/text.h"

namespace gnomon::collection {
namespace {

/// For a query whose words are all in the file's name, and for a name whose words are all in the
/// query.
constexpr double kQueryInNameWeight = 1.6;
constexpr double kNameInQueryWeight = 2.5;
constexpr double kQueryInDirectoryWeight = 2;
constexpr size_t kMatchedDirectoryCount = 2;
/// For a query that is one identifier. An identifier within a sentence has half this weight.
constexpr double kDefinitionWeight = 3.5;
constexpr double kTestPenalty = 4;
/// Further words of a long query are compared with no path, to bound the time per file.
constexpr size_t kMaxPathQueryWordCount = 64;

constexpr std::string_view kTestWords[] = {"test",  "tests",   "testing",  "testdata", "spec",
                                           "specs", "example", "examples", "fixture",  "fixtures",
                                           "mock",  "mocks",   "conftest"};

bool is_identifier_byte(char byte) { return documents::is_alphanumeric(byte) || byte == '_'; }

/// Whether `word` has an underscore, or a capital after its first letter and a lower-case letter.
bool is_compound_identifier(std::string_view word) {
  return word.find('_') != word.npos || (std::ranges::any_of(word.substr(1), documents::is_upper) &&
                                         std::ranges::any_of(word, documents::is_lower));
}

std::vector<std::string> split_identifiers(std::string_view text) {
  std::vector<std::string> identifiers;
  for (auto end = text.begin(); end != text.end();) {
    const auto begin = std::find_if(end, text.end(), is_identifier_byte);
    end = std::find_if_not(begin, text.end(), is_identifier_byte);
    if (begin != end) identifiers.emplace_back(begin, end);
  }
  return identifiers;
}

}  // namespace

FileSignals::FileSignals(keywords::Analyzer& analyzer, std::string_view query,
                         std::span<const QueryTerm> terms)
    : analyzer_(analyzer), symbols_(split_identifiers(query)) {
  double idf_sum = 0;
  for (Word& word : split_words(query)) {
    if (query_words_.size() == kMaxPathQueryWordCount) break;
    const auto term = std::ranges::find(terms, word.term, &QueryTerm::term);
    if (term == terms.end() || std::ranges::count(query_words_, word.term, &Word::term) > 0)
      continue;
    idf_sum += word.weight = term->idf;
    query_words_.push_back(std::move(word));
  }
  for (Word& word : query_words_) word.weight /= idf_sum;

  const bool is_symbol_query = trim_whitespace(query).find_first_of(" \t\n") == query.npos;
  definition_weight_ = is_symbol_query ? kDefinitionWeight : kDefinitionWeight / 2;
  if (!is_symbol_query) {
    std::erase_if(symbols_, std::not_fn(is_compound_identifier));
    symbols_.resize(std::min(symbols_.size(), kMaxPathQueryWordCount));
  } else if (!symbols_.empty()) {
    // The others qualify the last, as in "http::Client".
    symbols_.erase(symbols_.begin(), symbols_.end() - 1);
  }
}

std::vector<FileSignals::Word> FileSignals::split_words(std::string_view text) const {
  std::vector<Word> words;
  for (size_t end = 0; const keywords::Token& token : analyzer_.extract_tokens(text)) {
    // A compound name follows its parts.
    if (token.end <= end) continue;
    end = token.end;
    words.push_back(
        {token.term, documents::to_lower_ascii(text.substr(token.begin, end - token.begin))});
  }
  return words;
}

/// Names abbreviate words, as "auth" and "config" do.
double FileSignals::compute_similarity(const Word& first, const Word& second) {
  constexpr double kPrefixSimilarity = 0.7;
  constexpr size_t kMinAbbreviationSize = 3;
  constexpr size_t kMinSharedPrefixSize = 5;
  if (first.term == second.term) return 1;
  const size_t prefix_size =
      std::ranges::mismatch(first.text, second.text).in1 - first.text.begin();
  const bool is_whole_word = prefix_size == std::min(first.text.size(), second.text.size());
  return prefix_size >= (is_whole_word ? kMinAbbreviationSize : kMinSharedPrefixSize) &&
                 documents::is_lower(first.text[0])
             ? kPrefixSimilarity
             : 0;
}

FileSignals::Overlap FileSignals::compute_overlap(const std::vector<Word>& name) const {
  const auto find_max_similarity = [](const Word& word, const std::vector<Word>& others) {
    double similarity = 0;
    for (const Word& other : others)
      similarity = std::max(similarity, compute_similarity(word, other));
    return similarity;
  };
  Overlap overlap;
  for (const Word& word : query_words_)
    overlap.query_coverage += word.weight * find_max_similarity(word, name);
  for (const Word& word : name)
    overlap.name_coverage +=
        find_max_similarity(word, query_words_) / static_cast<double>(name.size());
  return overlap;
}

bool FileSignals::has_test_word(const std::vector<Word>& words) {
  return std::ranges::any_of(
      words, [](const Word& word) { return std::ranges::count(kTestWords, word.text) > 0; });
}

double FileSignals::score_path(const std::filesystem::path& path, bool is_code) const {
  const std::vector<Word> name = split_words(path.stem().native());
  std::vector<Word> directory_words;
  // "spec" marks a test as a whole directory name, or as the first or last word of a file name.
  bool is_test = !name.empty() && has_test_word({name.front(), name.back()});
  size_t directory_count = 0;
  for (auto directory = path.parent_path(); directory.has_filename();
       directory = directory.parent_path()) {
    const std::vector<Word> words = split_words(directory.filename().native());
    is_test |= words.size() == 1 && has_test_word(words);
    if (++directory_count <= kMatchedDirectoryCount)
      directory_words.insert(directory_words.end(), words.begin(), words.end());
  }
  const Overlap overlap = compute_overlap(name);
  return kQueryInNameWeight * overlap.query_coverage + kNameInQueryWeight * overlap.name_coverage +
         kQueryInDirectoryWeight * compute_overlap(directory_words).query_coverage -
         (is_code && is_test && !has_test_word(query_words_) ? kTestPenalty : 0);
}

double FileSignals::score_definitions(const std::filesystem::path& path, std::string_view heading,
                                      std::string_view text) const {
  const auto has_query_symbol = [&](const auto& names) {
    return std::ranges::find_first_of(names, symbols_) != names.end();
  };
  const bool may_define = std::ranges::any_of(
      symbols_, [&](const std::string& symbol) { return text.find(symbol) != text.npos; });
  if (may_define && has_query_symbol(documents::find_defined_symbols(text, path)))
    return definition_weight_;
  // A later part of the definition, or one of its members.
  return has_query_symbol(split_identifiers(heading)) ? definition_weight_ / 3 : 0;
}

}  // namespace gnomon::collection
