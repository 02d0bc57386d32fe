#include "tokenizer/pretrained/class_pipelines.h"

#include <algorithm>

#include "core/errors.h"
#include "tokenizer/byte_encoding.h"
#include "tokenizer/loaders/pre_tokenizer_steps.h"
#include "tokenizer/models/bpe.h"

namespace gnomon::tokenizer {
namespace {

std::string get_unk_token(const ClassContext& context) {
  return context.tokenizer_class.get_special_token(context.settings, "unk_token");
}

/// A null value is false, as in Python. Only a missing key gives `default_value`.
bool read_flag(const ClassContext& context, std::string_view key, bool default_value) {
  return context.settings[key].boolean_or(default_value && !context.settings.contains(key));
}

void add_byte_level_bpe(const ClassContext& context, Components& components) {
  if (read_flag(context, "add_prefix_space", false))
    components.pre_tokenizer_steps.push_back({.normalizer = make_prepend({" ", {" "}})});
  components.model = make_bpe(components.vocabulary, context.data.merges, {.byte_level = true});
  components.accepts_invalid_utf8 = true;
  components.decoder = decoders::make_byte_level();
}

void set_byte_fallback_bpe(const ClassContext& context, std::optional<std::string> unk_token,
                           Components& components) {
  components.model =
      make_bpe(components.vocabulary, context.data.merges,
               {.unk_token = std::move(unk_token), .fuse_unk = true, .byte_fallback = true});
}

void set_unigram(const ClassContext& context, TokenId unk_id, Components& components) {
  const std::vector<double>& scores = context.data.scores;
  if (static_cast<size_t>(unk_id) >= scores.size()) {
    throw_error<FormatError>("{} uses unk_id = {}, but the vocabulary has {} pieces",
                             context.tokenizer_class.name, unk_id, scores.size());
  }
  components.model = make_unigram(
      components.vocabulary,
      {.scores = scores, .unk_id = unk_id, .unk_score = std::ranges::min(scores) - 10});
}

/// Appends the Precompiled normalizer, WhitespaceSplit and Metaspace.
void add_sentencepiece_steps(const ClassContext& context, TokenId unk_id, bool add_prefix_space,
                             Components& components) {
  set_unigram(context, unk_id, components);
  if (!context.data.charsmap.empty())
    components.normalizers.push_back(make_precompiled(context.data.charsmap));
  components.pre_tokenizer_steps.push_back(
      {.pre_tokenizer = make_whitespace_split_pre_tokenizer()});
  add_metaspace(kMetaspace, add_prefix_space ? PrependScheme::kAlways : PrependScheme::kNever, true,
                components);
  components.decoder = decoders::make_metaspace(kMetaspace, add_prefix_space);
}

}  // namespace

void build_bert_pipeline(const ClassContext& context, Components& components) {
  const bool lowercase = read_flag(context, "do_lower_case", true);
  components.normalizers = make_bert_normalizers(
      {.handle_chinese_chars = read_flag(context, "tokenize_chinese_chars", true),
       .strip_accents = context.settings["strip_accents"].boolean_or(lowercase),
       .lowercase = lowercase});
  components.pre_tokenizer_steps = {{.pre_tokenizer = make_bert_pre_tokenizer()}};
  const std::string unk_token = get_unk_token(context);
  components.vocabulary->require_id(unk_token, "unk_token");
  components.model = make_wordpiece(components.vocabulary, {.unk_token = unk_token});
  components.decoder = decoders::make_wordpiece("##", true);
}

void build_gpt2_pipeline(const ClassContext& context, Components& components) {
  add_byte_level_bpe(context, components);
  components.pre_tokenizer_steps.push_back(
      {.pre_tokenizer = make_builtin_pattern_pre_tokenizer(BuiltinPattern::Family::kGpt2)});
}

void build_gpt_neox_pipeline(const ClassContext& context, Components& components) {
  components.normalizers = {make_unicode_form(UnicodeForm::kNfc)};
  build_gpt2_pipeline(context, components);
}

void build_qwen2_pipeline(const ClassContext& context, Components& components) {
  components.normalizers = {make_unicode_form(UnicodeForm::kNfc)};
  components.pre_tokenizer_steps.push_back(
      {.pre_tokenizer = make_builtin_pattern_pre_tokenizer(BuiltinPattern::Family::kQwen2)});
  add_byte_level_bpe(context, components);
}

void build_llama_pipeline(const ClassContext& context, Components& components) {
  set_byte_fallback_bpe(context, std::nullopt, components);
  PrependScheme scheme =
      read_flag(context, "legacy", false) ? PrependScheme::kAlways : PrependScheme::kFirst;
  if (!context.settings["add_prefix_space"].boolean_or(true)) scheme = PrependScheme::kNever;
  add_metaspace(kMetaspace, scheme, false, components);
}

void build_gemma_pipeline(const ClassContext& context, Components& components) {
  set_byte_fallback_bpe(context, get_unk_token(context), components);
  // The class's pre-tokenizer splits at spaces, of which this normalizer leaves none.
  components.normalizers = {make_replace(make_literal(" "), kMetaspace)};
  add_safe_split_step(components);
}

void build_xlm_roberta_pipeline(const ClassContext& context, Components& components) {
  add_sentencepiece_steps(context, 3, read_flag(context, "add_prefix_space", true), components);
}

void build_camembert_pipeline(const ClassContext& context, Components& components) {
  // The class takes the first piece with this text, and the converted vocabulary has two.
  const std::string unk_token = get_unk_token(context);
  std::optional<TokenId> unk_id;
  components.vocabulary->for_each([&](std::string_view token, TokenId id) {
    if (!unk_id && token == unk_token) unk_id = id;
  });
  add_sentencepiece_steps(context, unk_id.value_or(0), read_flag(context, "add_prefix_space", true),
                          components);
}

void build_t5_pipeline(const ClassContext& context, Components& components) {
  add_sentencepiece_steps(context, 2, true, components);
}

void build_albert_pipeline(const ClassContext& context, Components& components) {
  components.normalizers = {make_replace(make_literal("``"), "\""),
                            make_replace(make_literal("''"), "\"")};
  if (!read_flag(context, "keep_accents", false)) {
    components.normalizers.push_back(make_unicode_form(UnicodeForm::kNfkd));
    components.normalizers.push_back(make_strip_accents());
  }
  if (read_flag(context, "do_lower_case", true)) components.normalizers.push_back(make_lowercase());
  add_sentencepiece_steps(context, 1, read_flag(context, "add_prefix_space", true), components);
}

void build_deberta_v2_pipeline(const ClassContext& context, Components& components) {
  const auto found_id = components.vocabulary->find(get_unk_token(context));
  const auto default_id = static_cast<TokenId>(context.settings["unk_id"].unsigned_integer_or(1));
  set_unigram(context, found_id && context.data.scores[*found_id] == 0 ? *found_id : default_id,
              components);
  if (read_flag(context, "do_lower_case", false))
    components.normalizers.push_back(make_lowercase());
  components.normalizers.push_back(make_replace(make_regex(R"(\s{2,}|[\n\r\t])"), " "));
  components.normalizers.push_back(make_unicode_form(UnicodeForm::kNfc));
  components.normalizers.push_back(make_strip(false, true));
  if (read_flag(context, "split_by_punct", false)) {
    components.pre_tokenizer_steps.push_back(
        {.pre_tokenizer = make_split_pre_tokenizer(make_character_class(unicode::kPunctuation),
                                                   SplitDelimiterBehavior::kIsolated)});
  }
  const bool add_prefix_space = read_flag(context, "add_prefix_space", true);
  add_metaspace(kMetaspace, add_prefix_space ? PrependScheme::kAlways : PrependScheme::kFirst, true,
                components);
  components.decoder = decoders::make_metaspace(kMetaspace, true);
}

}  // namespace gnomon::tokenizer
