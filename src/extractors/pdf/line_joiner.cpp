#include "extractors/pdf/line_joiner.h"

#include "extractors/pdf/characters.h"

namespace gnomon::extractors::pdf {
namespace {

bool is_hyphen(char32_t code) { return code == '-' || code == U'‐'; }
bool is_word_character(char32_t code) { return is_letter(code) || is_mark(code); }

std::u32string_view get_first_word(std::u32string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_word_character)};
}

std::u32string_view get_last_word(std::u32string_view text) {
  return {std::find_if_not(text.rbegin(), text.rend(), is_word_character).base(), text.end()};
}

/// FNV-1a.
uint64_t hash_word(std::u32string_view word) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char32_t code : word)
    hash = (hash ^ (is_hyphen(code) ? U'-' : fold_case(code))) * 0x100000001B3;
  return hash;
}

}  // namespace

bool ends_with_hyphen(std::u32string_view text) {
  return text.size() >= 2 && is_hyphen(text.back()) &&
         (is_word_character(text[text.size() - 2]) || is_digit(text[text.size() - 2]));
}

LineJoiner::LineJoiner(std::span<const Page> pages) {
  bool follows_hyphen = false;
  for (const Page& page : pages) {
    for (const Line& line : page.lines) {
      // The parts of a hyphenated word are not evidence.
      std::u32string_view text = line.text;
      if (follows_hyphen) text.remove_prefix(get_first_word(text).size());
      follows_hyphen = ends_with_hyphen(line.text);
      if (follows_hyphen)
        text.remove_suffix(get_last_word(text.substr(0, text.size() - 1)).size() + 1);
      count_words(text);
    }
  }
}

void LineJoiner::count_words(std::u32string_view text) {
  size_t previous_begin = 0;
  size_t previous_end = 0;
  for (size_t begin = 0; begin < text.size(); ++begin) {
    const size_t end = begin + get_first_word(text.substr(begin)).size();
    if (end == begin) continue;
    ++word_counts_[hash_word(text.substr(begin, end - begin))];
    if (previous_end > 0 && previous_end + 1 == begin && is_hyphen(text[previous_end]))
      ++word_counts_[hash_word(text.substr(previous_begin, end - previous_begin))];
    previous_begin = begin;
    begin = previous_end = end;
  }
}

size_t LineJoiner::get_count(std::u32string_view word) const {
  const auto entry = word_counts_.find(hash_word(word));
  return entry == word_counts_.end() ? 0 : entry->second;
}

/// `prefix` is the text before the hyphen, and `suffix` the next line.
bool LineJoiner::is_compound(std::u32string_view prefix, std::u32string_view suffix) const {
  constexpr size_t kMaxWordSize = 64;
  const std::u32string first(
      get_last_word(prefix.substr(prefix.size() - std::min(prefix.size(), kMaxWordSize))));
  const std::u32string second(get_first_word(suffix));
  if (first.size() < 2 || second.size() < 2) return true;
  // A URL or path is broken at its own hyphens.
  const std::u32string_view tail =
      prefix.substr(prefix.size() - std::min(prefix.size(), kMaxWordSize));
  if (std::ranges::count(tail.substr(tail.rfind(U' ') + 1), U'/') >= 2) return true;
  const size_t joined_count = get_count(first + second);
  const size_t compound_count = get_count(first + U'-' + second);
  if (joined_count + compound_count > 0) return compound_count > joined_count;
  if (is_lowercase(first.back()) != is_lowercase(second[0])) return true;
  // Typesetters break a word that has hyphens, such as "state-of-the-art", only at those.
  prefix.remove_suffix(first.size());
  suffix.remove_prefix(second.size());
  if (ends_with_hyphen(prefix) || (!suffix.empty() && is_hyphen(suffix[0]))) return true;
  constexpr size_t kMinPartSize = 4;
  if (first.size() < kMinPartSize || second.size() < kMinPartSize) return false;
  return get_count(first) > 0 && get_count(second) > 0;
}

void LineJoiner::append_line(std::u32string& paragraph, std::u32string_view line) const {
  if (ends_with_hyphen(paragraph)) {
    const std::u32string_view word = get_first_word(line);
    // As in "pre- and post-processing".
    if (word == U"and" || word == U"und" || word == U"oder") {
      paragraph += ' ';
    } else if (!is_compound({paragraph.data(), paragraph.size() - 1}, line)) {
      paragraph.pop_back();
    }
  } else if (!paragraph.empty() &&
             !(is_unspaced_script(paragraph.back()) && is_unspaced_script(line[0]))) {
    paragraph += ' ';
  }
  paragraph += line;
}

}  // namespace gnomon::extractors::pdf
