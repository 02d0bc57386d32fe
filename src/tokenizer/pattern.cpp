#include "tokenizer/pattern.h"

#include <oniguruma.h>
#include <simdutf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/errors.h"

namespace gnomon::tokenizer {
namespace {

Span make_span(size_t begin, size_t end) {
  return {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
}

class LiteralPattern final : public Pattern {
 public:
  /// With `repeats_last_byte`, a match extends over repetitions of the literal's last byte.
  LiteralPattern(std::string_view literal, bool repeats_last_byte)
      : literal_(literal), repeats_last_byte_(repeats_last_byte) {}

  void find_all(std::string_view text, Buffer<Span>& matches) const override {
    for (size_t offset = 0; (offset = text.find(literal_, offset)) != text.npos;
         offset = matches.back().end) {
      size_t end = offset + literal_.size();
      while (repeats_last_byte_ && end < text.size() && text[end] == literal_.back()) ++end;
      matches.push_back(make_span(offset, end));
    }
  }

  /// Windowing requires that a match contain neither the space at a window boundary nor its
  /// adjacent letters.
  bool supports_windowing() const override {
    return literal_ != " " &&
           !unicode::has_property(unicode::decode_character(literal_, 0).code_point,
                                  unicode::kWord) &&
           !unicode::has_property(
               unicode::decode_previous_character(literal_, literal_.size()).code_point,
               unicode::kWord) &&
           (literal_.find(' ') == literal_.npos ||
            literal_.find_first_not_of(' ') == literal_.npos);
  }

 private:
  std::string literal_;
  bool repeats_last_byte_;
};

class CharacterClassPattern final : public Pattern {
 public:
  explicit CharacterClassPattern(unicode::Property property) : property_(property) {}

  void find_all(std::string_view text, Buffer<Span>& matches) const override {
    for (size_t offset = 0; offset < text.size();) {
      const auto [code_point, size] = unicode::decode_character(text, offset);
      if (unicode::has_property(code_point, property_))
        matches.push_back(make_span(offset, offset + size));
      offset += size;
    }
  }
  bool supports_windowing() const override { return false; }

 private:
  unicode::Property property_;
};

const OnigUChar* to_onig_bytes(const char* text) {
  return reinterpret_cast<const OnigUChar*>(text);
}

OnigSyntaxType* get_onig_syntax(RegexDialect dialect) {
  static OnigSyntaxType tiktoken_syntax = [] {
    std::array<OnigEncoding, 1> encodings = {ONIG_ENCODING_UTF8};
    onig_initialize(encodings.data(), encodings.size());
    OnigSyntaxType syntax = *ONIG_SYNTAX_ONIGURUMA;
    syntax.op2 |= ONIG_SYN_OP2_PLUS_POSSESSIVE_INTERVAL;
    syntax.options |= ONIG_OPTION_SINGLELINE;
    return syntax;
  }();
  return dialect == RegexDialect::kTiktoken ? &tiktoken_syntax : ONIG_SYNTAX_ONIGURUMA;
}

class RegexPattern final : public Pattern {
 public:
  RegexPattern(std::string_view expression, RegexDialect dialect) : expression_(expression) {
    regex_t* compiled = nullptr;
    OnigErrorInfo error_info{};
    const OnigUChar* source = to_onig_bytes(expression_.c_str());
    const int status = onig_new(&compiled, source, source + expression_.size(), ONIG_OPTION_NONE,
                                ONIG_ENCODING_UTF8, get_onig_syntax(dialect), &error_info);
    if (status != ONIG_NORMAL) throw_onig_error(status, &error_info);
    regex_.reset(compiled);
  }

  void find_all(std::string_view text, Buffer<Span>& matches) const override {
    std::string masked_text;
    if (!simdutf::validate_utf8(text)) text = masked_text = mask_invalid_bytes(text);
    const std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region(
        onig_region_new(), [](OnigRegion* pointer) { onig_region_free(pointer, 1); });
    const OnigUChar* begin = to_onig_bytes(text.data());
    const OnigUChar* end = begin + text.size();
    const std::unique_ptr<OnigMatchParam, decltype(&onig_free_match_param)> match_parameters(
        onig_new_match_param(), onig_free_match_param);
    onig_set_retry_limit_in_match_of_match_param(match_parameters.get(), 0);
    size_t retry_budget = kBacktracksPerText + kBacktracksPerByte * text.size();
    for (size_t offset = 0, previous_match_end = SIZE_MAX; offset <= text.size();) {
      // Oniguruma limits the retries of one search but does not report how many it used. Each
      // search therefore starts with a small `retry_limit`, and larger limits are deducted from one
      // `retry_budget` for the whole text.
      int status = ONIGERR_RETRY_LIMIT_IN_SEARCH_OVER;
      for (size_t retry_limit = kBacktracksPerByte; retry_limit > 0;) {
        onig_set_retry_limit_in_search_of_match_param(match_parameters.get(), retry_limit);
        status = onig_search_with_param(regex_.get(), begin, end, begin + offset, end, region.get(),
                                        ONIG_OPTION_NONE, match_parameters.get());
        if (status != ONIGERR_RETRY_LIMIT_IN_SEARCH_OVER) break;
        retry_limit = std::min(4 * retry_limit, retry_budget);
        retry_budget -= retry_limit;
      }
      if (status == ONIGERR_RETRY_LIMIT_IN_SEARCH_OVER) {
        throw_error<FormatError>(
            "pattern {:?} backtracks too much: it exceeds the limit of {} retries for a text of {} "
            "bytes",
            expression_, kBacktracksPerText + kBacktracksPerByte * text.size(), text.size());
      }
      if (status == ONIG_MISMATCH) break;
      if (status < 0) throw_onig_error(status, nullptr);
      const Span match = make_span(region->beg[0], region->end[0]);
      if (match.begin == match.end && match.end == previous_match_end) {
        offset += offset < text.size() ? unicode::decode_character(text, offset).size : 1;
      } else {
        matches.push_back(match);
        offset = previous_match_end = match.end;
      }
    }
  }
  bool supports_windowing() const override { return false; }

 private:
  static constexpr size_t kBacktracksPerText = 100'000'000;
  static constexpr size_t kBacktracksPerByte = 256;

  /// Oniguruma does not validate UTF-8. U+0001 matches the same classes as an invalid byte should.
  static std::string mask_invalid_bytes(std::string_view text) {
    std::string masked(text);
    for (size_t offset = 0; offset < text.size();
         offset += unicode::decode_character(text, offset).size) {
      if (unicode::decode_character(text, offset).code_point >= unicode::kInvalidByteBase)
        masked[offset] = '\x01';
    }
    return masked;
  }

  [[noreturn]] void throw_onig_error(int status, OnigErrorInfo* error_info) const {
    std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
    onig_error_code_to_str(message.data(), status, error_info);
    throw_error<FormatError>("regular expression error in pattern {:?}: {}", expression_,
                             reinterpret_cast<char*>(message.data()));
  }

  std::string expression_;
  std::unique_ptr<regex_t, decltype(&onig_free)> regex_{nullptr, onig_free};
};

}  // namespace

std::shared_ptr<const Pattern> make_literal(std::string_view literal) {
  return literal.empty() ? make_regex("") : std::make_shared<LiteralPattern>(literal, false);
}

std::shared_ptr<const Pattern> make_character_class(unicode::Property property) {
  return std::make_shared<CharacterClassPattern>(property);
}

std::shared_ptr<const Pattern> make_regex(std::string_view expression, RegexDialect dialect) {
  if (expression == " {2,}") return std::make_shared<LiteralPattern>("  ", true);
  return std::make_shared<RegexPattern>(expression, dialect);
}

std::string replace_all(std::string_view text, const Pattern& pattern, std::string_view content) {
  thread_local Buffer<Span> matches;
  matches.clear();
  if (!text.empty()) pattern.find_all(text, matches);
  std::string result;
  size_t copied_end = 0;
  for (const auto [begin, end] : matches) {
    result.append(text.substr(copied_end, begin - copied_end)).append(content);
    copied_end = end;
  }
  return result.append(text.substr(copied_end));
}

}  // namespace gnomon::tokenizer
