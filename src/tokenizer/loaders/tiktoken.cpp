// Reads a tiktoken rank file: one base64 token and its merge rank per line.

#include <algorithm>
#include <charconv>
#include <numeric>

#include "core/errors.h"
#include "core/parallel.h"
#include "formats/text.h"
#include "gnomon/text_reader.h"
#include "tokenizer/byte_encoding.h"
#include "tokenizer/loaders/bpe_components.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon::tokenizer {
namespace {

struct TiktokenEncoding {
  std::string_view name;
  size_t token_count;
  std::string_view pattern;
  std::vector<std::pair<std::string, TokenId>> special_tokens;
};

const TiktokenEncoding* find_tiktoken_encoding(std::string_view name, size_t token_count) {
  constexpr const char* kEndOfText = "<|endoftext|>";
  static const std::vector<TiktokenEncoding> kEncodings = {
      {"r50k_base", 50256, "gpt2", {{kEndOfText, 50256}}},
      {"p50k_base", 50280, "gpt2", {{kEndOfText, 50256}}},
      {"cl100k_base",
       100256,
       "cl100k",
       {{kEndOfText, 100257},
        {"<|fim_prefix|>", 100258},
        {"<|fim_middle|>", 100259},
        {"<|fim_suffix|>", 100260},
        {"<|endofprompt|>", 100276}}},
      {"o200k_base", 199998, "o200k", {{kEndOfText, 199999}, {"<|endofprompt|>", 200018}}},
      {"qwen",
       151643,
       "qwen2",
       {{kEndOfText, 151643}, {"<|im_start|>", 151644}, {"<|im_end|>", 151645}}}};
  const auto encoding = std::ranges::find(kEncodings, name, &TiktokenEncoding::name);
  if (encoding != kEncodings.end() && encoding->token_count != token_count) {
    throw_error<FormatError>(
        "{}.tiktoken has {} tokens; expected {}. It is truncated, or is a different encoding", name,
        token_count, encoding->token_count);
  }
  return encoding != kEncodings.end() ? &*encoding : nullptr;
}

}  // namespace

Components read_tiktoken(const std::filesystem::path& path, const LoadContext& context) {
  Components components;
  components.vocabulary = std::make_shared<Vocabulary>(std::filesystem::file_size(path) / 16);
  for (LineReader lines(path); const auto line = lines.next();) {
    if (line->empty()) continue;
    const size_t space_offset = std::min(line->find(' '), line->size() - 1);
    const auto bytes = decode_base64(line->substr(0, space_offset));
    size_t rank = 0;
    const auto [end, error] = std::from_chars(line->begin() + space_offset + 1, line->end(), rank);
    if (!bytes || error != std::errc() || end != line->end()) {
      throw_error<FormatError>("{}: expected a base64 token, a space and an integer rank",
                               lines.where());
    }
    components.vocabulary->add(encode_byte_level(*bytes), rank);
  }
  for (size_t byte = 0; byte < 256; ++byte) {
    if (!components.vocabulary->find(encode_byte_level(std::string(1, static_cast<char>(byte))))) {
      throw_error<FormatError>("{} has no token for the byte {:#04x}", path.native(), byte);
    }
  }

  const TiktokenEncoding* encoding =
      find_tiktoken_encoding(path.stem().native(), components.vocabulary->size());
  if (context.options.pattern.empty() && encoding == nullptr) {
    throw_error<InvalidArgument>(
        "rank file {} requires the pattern option: a regular expression, or one of gpt2, cl100k, "
        "o200k, llama3 and qwen2",
        path.native());
  }
  add_pattern_pre_tokenizer(
      context.options.pattern.empty() ? encoding->pattern : context.options.pattern,
      RegexDialect::kTiktoken, components);
  if (encoding != nullptr && context.options.special_tokens.empty()) {
    for (const auto& [content, id] : encoding->special_tokens)
      components.added_tokens.push_back({content, id});
  }
  add_configured_tokens(context, components);
  set_configured_post_processor(context, components);
  std::vector<int32_t> ranks(components.vocabulary->id_count());
  std::iota(ranks.begin(), ranks.end(), 0);
  set_byte_level_bpe(derive_merges_from_ranks(*components.vocabulary, ranks,
                                              resolve_thread_count(context.options.threads)),
                     {.ignore_merges = true}, components);
  return components;
}

}  // namespace gnomon::tokenizer
