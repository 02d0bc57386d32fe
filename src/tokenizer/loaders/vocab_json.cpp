// Reads byte-level BPE from vocab.json and merges.txt.

#include "core/errors.h"
#include "gnomon/text_reader.h"
#include "tokenizer/loaders/bpe_components.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon::tokenizer {

std::vector<Merge> read_merges_txt(const std::filesystem::path& path,
                                   const Vocabulary& vocabulary) {
  constexpr size_t kMaxQuotedBytes = 80;
  std::vector<std::string> lines;
  for (LineReader reader(path); const auto line = reader.next();) {
    if (line->empty() || line->starts_with("#version")) continue;
    if (!split_merge(*line))
      throw_error<FormatError>("{}: expected a merge of two space-separated tokens, but found {:?}",
                               reader.where(), line->substr(0, kMaxQuotedBytes));
    lines.emplace_back(*line);
  }
  // Every token except the byte alphabet and the special tokens is the result of a merge.
  constexpr size_t kMaxUnmergedTokenCount = 4096;
  if (lines.size() + kMaxUnmergedTokenCount < vocabulary.size()) {
    throw_error<FormatError>(
        "{} is truncated: it has {} merges for {} tokens; expected at least {}", path.native(),
        lines.size(), vocabulary.size(), vocabulary.size() - kMaxUnmergedTokenCount);
  }
  MergeList merges;
  merges.reserve(lines.size());
  for (const std::string& line : lines) merges.push_back(*split_merge(line));
  return resolve_merges(vocabulary, merges, "");
}

Components read_vocab_json(Json vocabulary, const std::filesystem::path& merges_path,
                           const LoadContext& context) {
  Components components;
  components.vocabulary = read_vocabulary(vocabulary);
  const std::string& family = context.tokenizer_family;
  const bool is_roberta = family == "roberta" || family == "bart" || family == "longformer";
  const bool is_qwen = family.starts_with("qwen");
  const bool is_gpt2 = is_roberta || family == "gpt2" || family.empty();
  if (!components.vocabulary->find("Ġ"))
    vocabulary.reject("is not byte-level BPE: it lacks \"Ġ\"; use the model's tokenizer.json");
  if (components.vocabulary->find("a</w>")) {
    vocabulary.reject(
        "has the end_of_word_suffix \"</w>\", which is not supported in vocab.json; use the "
        "model's tokenizer.json");
  }
  if (!is_gpt2 && !is_qwen && context.options.pattern.empty()) {
    vocabulary.reject(
        fmt::format("belongs to tokenizer family {:?}, which has no built-in pattern; use the "
                    "model's tokenizer.json, or set the pattern option",
                    family));
  }
  set_byte_level_bpe(read_merges_txt(merges_path, *components.vocabulary), {}, components);

  const bool add_prefix_space = context.config["add_prefix_space"].boolean_or(false);
  if (add_prefix_space)
    components.pre_tokenizer_steps.push_back({.normalizer = make_prepend({" ", {" "}})});
  const std::string_view default_pattern = is_qwen ? "qwen2" : "gpt2";
  add_pattern_pre_tokenizer(
      context.options.pattern.empty() ? default_pattern : context.options.pattern,
      RegexDialect::kOniguruma, components);
  add_configured_tokens(context, components);
  if (!is_roberta) {
    resolve_special_token(context, "eos_token", "<|endoftext|>", components);
    set_configured_post_processor(context, components);
    return components;
  }
  resolve_special_token(context, "unk_token", "<unk>", components);
  components.pad_token = resolve_special_token(context, "pad_token", "<pad>", components);
  if (!context.config["mask_token"] && components.vocabulary->find("<mask>")) {
    components.added_tokens.push_back({.content = "<mask>", .lstrip = true});
  }
  const auto get_special_token_id = [&](std::string_view key, std::string_view default_token) {
    return components.vocabulary->require_id(
        resolve_special_token(context, key, default_token, components), key);
  };
  components.post_processor = TemplateProcessing::make_roberta(
      get_special_token_id("cls_token", "<s>"), get_special_token_id("sep_token", "</s>"));
  components.offset_trimmers = {{add_prefix_space}};
  return components;
}

}  // namespace gnomon::tokenizer
