// Builds a tokenizer from an in-memory BpeDefinition.

#include "core/errors.h"
#include "tokenizer/loaders/bpe_components.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon::tokenizer {

Components build_bpe(const BpeDefinition& definition, const TokenizerOptions& options) {
  if (!options.revision.empty()) {
    throw_error<InvalidArgument>(
        "revision {:?} requires a hub model, but the vocabulary is in memory", options.revision);
  }
  Components components;
  components.vocabulary = std::make_shared<Vocabulary>(definition.vocabulary.size());
  for (const auto& [token, id] : definition.vocabulary) {
    if (id < 0)
      throw_error<InvalidArgument>("token {:?} has id {}; expected a non-negative id", token, id);
    components.vocabulary->add(token, id);
  }
  const BpeOptions bpe_options{false,
                               definition.unk_token,
                               definition.continuing_subword_prefix,
                               definition.end_of_word_suffix,
                               definition.fuse_unk,
                               definition.byte_fallback,
                               definition.ignore_merges};
  const auto merges = resolve_merges(*components.vocabulary,
                                     MergeList(definition.merges.begin(), definition.merges.end()),
                                     bpe_options.continuing_subword_prefix);
  add_configured_tokens({options, {}, {}}, components);
  if (definition.byte_level.value_or(components.vocabulary->find("Ġ") &&
                                     components.vocabulary->find("Ċ"))) {
    add_pattern_pre_tokenizer(options.pattern.empty() ? "gpt2" : options.pattern,
                              RegexDialect::kOniguruma, components);
    set_byte_level_bpe(merges, bpe_options, components);
    return components;
  }
  components.model = make_bpe(components.vocabulary, merges, bpe_options);
  if (!options.pattern.empty())
    add_pattern_pre_tokenizer(options.pattern, RegexDialect::kOniguruma, components);
  if (!bpe_options.end_of_word_suffix.empty()) {
    components.decoder = decoders::make_bpe(bpe_options.end_of_word_suffix);
  } else if (!bpe_options.continuing_subword_prefix.empty()) {
    components.decoder = decoders::make_wordpiece(bpe_options.continuing_subword_prefix, false);
  } else {
    components.decoder = {};
  }
  // Affixes mark word boundaries, so the text must be split into words.
  if (!components.decoder.empty() && components.pre_tokenizer_steps.empty())
    components.pre_tokenizer_steps.push_back(
        {.pre_tokenizer = make_whitespace_split_pre_tokenizer()});
  if (bpe_options.byte_fallback) components.decoder.push_back({DecoderStep::Kind::kByteFallback});
  return components;
}

}  // namespace gnomon::tokenizer
