#include <algorithm>

#include "core/errors.h"
#include "gnomon/text_reader.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon::tokenizer {
namespace {

bool has_uppercase_token(const Vocabulary& vocabulary) {
  bool has_uppercase = false;
  vocabulary.for_each([&](std::string_view token, TokenId /*id*/) {
    if (token.starts_with('[') && token.ends_with(']')) return;
    has_uppercase |= std::ranges::any_of(token, [](char c) { return c >= 'A' && c <= 'Z'; });
  });
  return has_uppercase;
}

}  // namespace

std::shared_ptr<Vocabulary> read_vocabulary_lines(const std::filesystem::path& path) {
  auto vocabulary = std::make_shared<Vocabulary>();
  LineReader lines(path);
  // Trailing blank lines are not tokens.
  for (size_t id = 0; const auto line = lines.next(); ++id) {
    const std::string_view token =
        line->substr(0, line->size() - unicode::count_trailing_whitespace_bytes(*line));
    if (token.empty()) continue;
    while (vocabulary->id_count() < id) vocabulary->add("", vocabulary->id_count());
    vocabulary->add(token, id);
  }
  return vocabulary;
}

Components read_vocab_txt(const std::filesystem::path& path, const LoadContext& context) {
  const Json config = context.config.root();
  Components components;
  components.vocabulary = read_vocabulary_lines(path);
  const Vocabulary& vocabulary = *components.vocabulary;

  const bool lowercase = context.options.lowercase.value_or(
      config["do_lower_case"].boolean_or(!has_uppercase_token(vocabulary)));
  components.normalizers = make_bert_normalizers(
      {.handle_chinese_chars = config["tokenize_chinese_chars"].boolean_or(true),
       .strip_accents = config["strip_accents"].boolean_or(lowercase),
       .lowercase = lowercase});
  components.pre_tokenizer_steps = {{.pre_tokenizer = make_bert_pre_tokenizer()}};

  components.decoder = decoders::make_wordpiece("##", true);

  add_configured_tokens(context, components);
  const bool is_mpnet = context.tokenizer_family == "mpnet";
  components.pad_token = resolve_special_token(context, "pad_token", "[PAD]", components);
  resolve_special_token(context, "mask_token", "[MASK]", components);
  const std::string unk_token = resolve_special_token(context, "unk_token", "[UNK]", components);
  const std::string cls_token = resolve_special_token(context, "cls_token", "[CLS]", components);
  const std::string sep_token = resolve_special_token(context, "sep_token", "[SEP]", components);
  const std::string& file_name = path.native();
  vocabulary.require_id(unk_token, file_name + ": unk_token");
  components.model = make_wordpiece(components.vocabulary, {.unk_token = unk_token});
  const auto cls_id = vocabulary.find(cls_token);
  const auto sep_id = vocabulary.find(sep_token);
  if (cls_id && sep_id) {
    components.post_processor = (is_mpnet ? TemplateProcessing::make_roberta
                                          : TemplateProcessing::make_bert)(*cls_id, *sep_id);
  } else {
    components.post_processor.missing_token = cls_id ? sep_token : cls_token;
  }
  return components;
}

}  // namespace gnomon::tokenizer
