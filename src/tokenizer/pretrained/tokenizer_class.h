#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/models/merge_table.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/pretrained/settings.h"

namespace gnomon::tokenizer {

struct ClassContext;

/// A tokenizer class of `transformers`. Except for the generic one, a class reads only the
/// vocabulary from tokenizer.json and builds the rest of the pipeline from its settings.
struct TokenizerClass {
  enum class TemplateKind {
    kSerialized,        ///< tokenizer.json's post-processor, or else kBosEos.
    kSerializedOrBert,  ///< tokenizer.json's post-processor, or else kBert.
    kBosEos,            ///< From add_bos_token and add_eos_token.
    kBert,
    kRoberta,
    kRobertaBosEos,  ///< RoBERTa's layout with bos_token and eos_token.
    kT5,
  };
  /// How the ids of a SentencePiece file map to the model's, when there is no tokenizer.json.
  enum class PieceLayout { kUnsupported, kXlmRoberta, kCamembert };

  std::string_view name;
  /// tokenizer.json's `model.type`. Empty for the generic class, which accepts any.
  std::string_view model_type = {};
  /// Sets the model, normalizers, pre-tokenizers and decoder. Null for the generic class.
  void (*build_pipeline)(const ClassContext&, Components&) = nullptr;
  /// Defaults for kSpecialTokenKeys. Empty means none.
  std::array<std::string_view, kSpecialTokenKeys.size()> special_tokens = {};
  TemplateKind template_kind = TemplateKind::kSerialized;
  /// Whether the default `model_input_names` has "token_type_ids".
  bool returns_type_ids = false;
  /// Whether a mask token that is given as a string consumes the whitespace before it.
  bool mask_strips_left = false;
  /// Whether special tokens lose their saved `lstrip`, `rstrip`, `single_word` and `normalized`.
  bool resets_special_tokens = false;
  PieceLayout piece_layout = PieceLayout::kUnsupported;
  /// Returns the default of `additional_special_tokens`. May be null.
  std::vector<std::string> (*list_additional_tokens)(const TokenizerSettings&) = nullptr;

  /// Returns the token for one of kSpecialTokenKeys, or "" if there is none.
  std::string get_special_token(const TokenizerSettings& settings, std::string_view key) const;
};

/// The contents of a vocabulary file that are not in `Components::vocabulary`.
struct VocabularyData {
  std::vector<Merge> merges;
  std::vector<double> scores;
  /// SentencePiece's normalization table. Empty if there is none.
  std::string charsmap;
  /// A SentencePiece file's control and user-defined pieces.
  std::vector<AddedToken> piece_tokens;
};

/// The inputs of `TokenizerClass::build_pipeline`.
struct ClassContext {
  const TokenizerClass& tokenizer_class;
  const TokenizerSettings& settings;
  const VocabularyData& data;
};

/// Returns the class that AutoTokenizer selects, given the model's config.json. Returns null if
/// neither file names a class or a model type, and throws if the class is not supported.
const TokenizerClass* select_tokenizer_class(Json tokenizer_config, Json model_config);

}  // namespace gnomon::tokenizer
