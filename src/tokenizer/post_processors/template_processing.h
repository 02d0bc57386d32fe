#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "gnomon/tokens.h"

namespace gnomon::tokenizer {

/// The order of special tokens and input sequences in an encoding.
struct Template {
  enum class Kind { kSpecialToken, kSequenceA, kSequenceB };
  struct Piece {
    Kind kind;
    int32_t type_id = 0;
    TokenId id = 0;
  };

  std::vector<Piece> pieces;

  /// Parses the notation "[CLS] $A [SEP] $B:1 [SEP]:1".
  static Template parse(std::string_view notation,
                        FunctionRef<std::optional<TokenId>(std::string_view)> token_to_id);

  size_t count_pieces(Kind kind) const;
};

/// The post-processor: one template for single texts and one for pairs.
struct TemplateProcessing {
  Template single{{{Template::Kind::kSequenceA}}};
  Template pair{{{Template::Kind::kSequenceA}, {Template::Kind::kSequenceB, 1}}};
  /// A token that the templates require and the vocabulary lacks, or empty.
  std::string missing_token = {};

  /// BertProcessing: [CLS] $A [SEP], then $B [SEP] with type id 1.
  static TemplateProcessing make_bert(TokenId cls_id, TokenId sep_id);
  /// RobertaProcessing: <s> $A </s>, then </s> $B </s>, all with type id 0.
  static TemplateProcessing make_roberta(TokenId cls_id, TokenId sep_id);
  /// Encloses each sequence in `bos_id` and `eos_id`, where set. The second has type id 1.
  static TemplateProcessing make_bos_eos(std::optional<TokenId> bos_id,
                                         std::optional<TokenId> eos_id);

  void clear_type_ids();
};

}  // namespace gnomon::tokenizer
