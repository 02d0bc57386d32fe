#include "tokenizer/post_processors/template_processing.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/errors.h"

namespace gnomon::tokenizer {

Template Template::parse(std::string_view notation,
                         FunctionRef<std::optional<TokenId>(std::string_view)> token_to_id) {
  Template parsed;
  for (const auto item : std::views::split(notation, ' ')) {
    std::string_view name(item.begin(), item.end());
    if (name.empty()) continue;
    Piece piece{Kind::kSpecialToken};
    const char* end = name.data() + name.size();
    if (const size_t colon_offset = name.rfind(':');
        colon_offset != name.npos && colon_offset + 1 < name.size()) {
      int32_t type_id = 0;
      const auto [parse_end, error] = std::from_chars(&name[colon_offset + 1], end, type_id);
      if (parse_end == end && error == std::errc() && type_id >= 0) {
        piece.type_id = type_id;
        name = name.substr(0, colon_offset);
      }
    }
    if (name == "$A" || name == "$B") {
      piece.kind = name == "$A" ? Kind::kSequenceA : Kind::kSequenceB;
    } else if (const auto id = token_to_id(name)) {
      piece.id = *id;
    } else {
      throw_error<InvalidArgument>("template token {:?} is not in the vocabulary", name);
    }
    parsed.pieces.push_back(piece);
  }
  return parsed;
}

size_t Template::count_pieces(Kind kind) const {
  return std::ranges::count(pieces, kind, &Piece::kind);
}

TemplateProcessing TemplateProcessing::make_bert(TokenId cls_id, TokenId sep_id) {
  using enum Template::Kind;
  return {{{{kSpecialToken, 0, cls_id}, {kSequenceA}, {kSpecialToken, 0, sep_id}}},
          {{{kSpecialToken, 0, cls_id},
            {kSequenceA},
            {kSpecialToken, 0, sep_id},
            {kSequenceB, 1},
            {kSpecialToken, 1, sep_id}}}};
}

TemplateProcessing TemplateProcessing::make_roberta(TokenId cls_id, TokenId sep_id) {
  using enum Template::Kind;
  const Template::Piece separator = {kSpecialToken, 0, sep_id};
  return {
      {{{kSpecialToken, 0, cls_id}, {kSequenceA}, separator}},
      {{{kSpecialToken, 0, cls_id}, {kSequenceA}, separator, separator, {kSequenceB}, separator}}};
}

TemplateProcessing TemplateProcessing::make_bos_eos(std::optional<TokenId> bos_id,
                                                    std::optional<TokenId> eos_id) {
  using enum Template::Kind;
  Template single;
  Template pair;
  for (const int32_t type_id : {0, 1}) {
    if (bos_id) pair.pieces.push_back({kSpecialToken, type_id, *bos_id});
    pair.pieces.push_back({type_id == 0 ? kSequenceA : kSequenceB, type_id});
    if (eos_id) pair.pieces.push_back({kSpecialToken, type_id, *eos_id});
    if (type_id == 0) single = pair;
  }
  return {single, pair};
}

void TemplateProcessing::clear_type_ids() {
  for (Template::Piece& piece : single.pieces) piece.type_id = 0;
  for (Template::Piece& piece : pair.pieces) piece.type_id = 0;
}

}  // namespace gnomon::tokenizer
