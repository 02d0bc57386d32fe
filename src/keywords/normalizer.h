#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon::keywords {

enum class GraphemeClass : uint8_t {
  kSeparator,
  kDigit,
  kUppercase,
  kLowercase,
  kCaseless,
  // The letters of scripts in which spaces do not delimit words or their particles.
  kHan,
  kKana,
  kHangul,
  kSoutheastAsian,
};

/// A normalized base character with its combining marks, or a Hangul syllable.
struct Grapheme {
  GraphemeClass type;
  bool has_marks;
  /// The first code point, after case folding. `type` reflects the original case.
  char32_t base;
  /// The byte range in the input.
  uint32_t begin;
  uint32_t end;
  /// The byte offset in `Normalizer::output_`.
  size_t output_offset;
};

/// Applies compatibility decomposition and case folding, so texts that are equal under NFKC give
/// the same graphemes. Drops invisible characters, and the diacritics that writers often omit.
class Normalizer {
 public:
  /// Identifies the character data in use, as 100 * major + minor of its Unicode version.
  static int64_t get_unicode_version();

  /// Invalid UTF-8 gives separators. The result is valid until the next call.
  const std::vector<Grapheme>& normalize_text(std::string_view text);
  /// Returns the normalized UTF-8 of one grapheme of the last text.
  std::string_view get_output(size_t index) const;

 private:
  struct CodePoint {
    char32_t value;
    uint32_t begin;
    uint32_t end;
  };

  void decompose_text(std::string_view text);
  void sort_marks();
  void append_code_point(CodePoint code_point);

  std::vector<CodePoint> code_points_;
  std::vector<Grapheme> graphemes_;
  std::string output_;
};

}  // namespace gnomon::keywords
