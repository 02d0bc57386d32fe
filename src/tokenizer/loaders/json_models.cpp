#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/errors.h"
#include "tokenizer/loaders/json_components.h"
#include "tokenizer/loaders/loaders.h"
#include "tokenizer/models/bpe.h"

namespace gnomon::tokenizer {
namespace {

/// Reproduces the float parsing of `tokenizers`, which is not correctly rounded: it accumulates the
/// digits that fit in 64 bits, and then divides or multiplies once. The last bit of a score decides
/// between segmentations of "-------".
double read_score(Json score) {
  const std::string_view text = score.digits();
  const auto mantissa_end = static_cast<size_t>(
      std::ranges::find_if(text, [](char c) { return c == 'e' || c == 'E'; }) - text.begin());
  int exponent = 0;
  const bool is_exponent_valid =
      mantissa_end == text.size() ||
      std::from_chars(&text[mantissa_end + (text[mantissa_end + 1] == '+' ? 2 : 1)], text.end(),
                      exponent)
              .ec == std::errc();
  if (!is_exponent_valid || exponent < -200 || exponent > 200 || mantissa_end > 100)
    return score.number();
  uint64_t mantissa = 0;
  bool has_overflowed = false;
  bool in_fraction = false;
  for (const char c : text.substr(0, mantissa_end)) {
    in_fraction |= c == '.';
    if (c == '.' || c == '-') continue;
    has_overflowed |= mantissa >= UINT64_MAX / 10 && mantissa > (UINT64_MAX - (c - '0')) / 10;
    if (!has_overflowed) mantissa = mantissa * 10 + (c - '0');
    exponent += (has_overflowed ? 1 : 0) - (in_fraction ? 1 : 0);
  }
  static const auto kPowersOfTen = [] {
    std::array<double, 301> powers{};
    for (size_t i = 0; i < powers.size(); ++i) powers[i] = std::stod(fmt::format("1e{}", i));
    return powers;
  }();
  const auto magnitude = static_cast<double>(mantissa);
  return (text[0] == '-' ? -1 : 1) *
         (exponent < 0 ? magnitude / kPowersOfTen[-exponent] : magnitude * kPowersOfTen[exponent]);
}

void read_unigram(Json node, Components& components) {
  const Json pieces = node["vocab"];
  components.vocabulary = std::make_shared<Vocabulary>(pieces.size());
  UnigramOptions options{.byte_fallback = node["byte_fallback"].boolean_or(false)};
  std::vector<Vocabulary::Entry> entries;
  entries.reserve(pieces.size());
  options.scores.reserve(pieces.size());
  for (const Json piece : pieces) {
    entries.push_back({piece.at(0).string(), entries.size()});
    options.scores.push_back(read_score(piece.at(1)));
  }
  components.vocabulary->add_all(entries);
  if (options.scores.empty()) pieces.reject("is empty");
  options.unk_score = std::ranges::min(options.scores) - 10;
  if (node["unk_id"])
    options.unk_id = static_cast<TokenId>(node["unk_id"].unsigned_integer(pieces.size() - 1));
  components.first_free_id = options.scores.size();
  components.model = make_unigram(components.vocabulary, std::move(options));
}

void read_bpe(Json node, bool is_byte_level, size_t thread_count, Components& components) {
  if (node["dropout"].number_or(0) != 0) {
    node["dropout"].reject(fmt::format(
        "is {}, but BPE dropout is not supported; expected 0 or null", node["dropout"].number()));
  }
  BpeOptions options{
      .byte_level = is_byte_level,
      .continuing_subword_prefix = std::string(node["continuing_subword_prefix"].string_or("")),
      .end_of_word_suffix = std::string(node["end_of_word_suffix"].string_or("")),
      .fuse_unk = node["fuse_unk"].boolean_or(false),
      .byte_fallback = node["byte_fallback"].boolean_or(false),
      .ignore_merges = node["ignore_merges"].boolean_or(false)};
  if (node["unk_token"]) options.unk_token = node["unk_token"].string();
  components.model = make_bpe(components.vocabulary,
                              json::read_merges(node, *components.vocabulary,
                                                options.continuing_subword_prefix, thread_count),
                              options);
  components.accepts_invalid_utf8 = is_byte_level;
}

}  // namespace

std::shared_ptr<Vocabulary> read_vocabulary(Json tokens) {
  if (tokens.type() != Json::Type::kObject)
    tokens.reject("must be an object that maps tokens to ids");
  auto vocabulary = std::make_shared<Vocabulary>(tokens.size());
  std::vector<Vocabulary::Entry> entries;
  entries.reserve(tokens.size());
  for (const Json token : tokens) entries.push_back({token.key(), token.unsigned_integer()});
  vocabulary->add_all(entries);
  return vocabulary;
}

std::optional<std::pair<std::string_view, std::string_view>> split_merge(std::string_view line) {
  const size_t space_offset = line.find(' ');
  if (space_offset == line.npos || space_offset != line.rfind(' ') || line.starts_with("#version"))
    return std::nullopt;
  return std::pair(line.substr(0, space_offset), line.substr(space_offset + 1));
}

std::string_view json::get_model_type(Json model) {
  if (model["type"]) return model["type"].string();
  if (model["merges"]) return "BPE";
  if (model["max_input_chars_per_word"]) return "WordPiece";
  return model["vocab"].type() == Json::Type::kArray ? "Unigram" : "WordLevel";
}

std::vector<Merge> json::read_merges(Json model, const Vocabulary& vocabulary,
                                     std::string_view continuing_subword_prefix,
                                     size_t thread_count) {
  if (!model["merges"]) model["merges"].reject("is missing");
  MergeList merges;
  merges.reserve(model["merges"].size());
  advise_huge_pages(merges.data(), merges.capacity() * sizeof(MergeList::value_type));
  for (const Json merge : model["merges"]) {
    if (merge.type() == Json::Type::kArray) {
      merges.emplace_back(merge.at(0).string(), merge.at(1).string());
    } else if (const auto pair = split_merge(merge.string())) {
      merges.push_back(*pair);
    } else if (!merge.string().starts_with("#version")) {
      merge.reject(fmt::format("is {:?}; expected two space-separated tokens", merge.string()));
    }
  }
  return resolve_merges(vocabulary, merges, continuing_subword_prefix, thread_count);
}

void json::read_model(Json node, bool is_byte_level, size_t thread_count, Components& components) {
  const std::string_view type = get_model_type(node);
  if (type == "Unigram") return read_unigram(node, components);
  if (type != "BPE" && type != "WordPiece" && type != "WordLevel") reject_type(node);
  components.vocabulary = read_vocabulary(node["vocab"]);
  if (type == "BPE") return read_bpe(node, is_byte_level, thread_count, components);
  const std::string_view unk_token = node["unk_token"].string();
  components.model = type == "WordLevel"
                         ? make_wordlevel(components.vocabulary, unk_token)
                         : make_wordpiece(components.vocabulary,
                                          {unk_token, node["continuing_subword_prefix"].string(),
                                           node["max_input_chars_per_word"].unsigned_integer()});
}

}  // namespace gnomon::tokenizer
