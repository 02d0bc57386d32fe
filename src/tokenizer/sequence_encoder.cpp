#include "tokenizer/sequence_encoder.h"

#include <algorithm>

#include "core/errors.h"

namespace gnomon::tokenizer {

using PieceKind = Template::Kind;

SequenceEncoder::SequenceEncoder(const Pipeline& pipeline, const EncodeOptions& options,
                                 bool encodes_pairs, OutputFields output_fields)
    : pipeline_(pipeline),
      options_(options),
      encodes_pairs_(encodes_pairs),
      writes_offsets_(output_fields == OutputFields::kAll),
      template_(encodes_pairs ? &pipeline.post_processor().pair
                              : &pipeline.post_processor().single) {
  if (!options.token_template.empty()) {
    custom_template_ = Template::parse(options.token_template, [&](std::string_view token) {
      return pipeline.token_to_id(token);
    });
    if (custom_template_.count_pieces(PieceKind::kSequenceA) != 1 ||
        custom_template_.count_pieces(PieceKind::kSequenceB) != (encodes_pairs ? 1 : 0)) {
      throw_error<InvalidArgument>("template {:?} must contain $A once, and {}",
                                   options.token_template,
                                   encodes_pairs ? "$B once" : "no $B for single texts");
    }
    template_ = &custom_template_;
  } else if (options.add_special_tokens && !pipeline.post_processor().missing_token.empty()) {
    throw_error<InvalidArgument>("add_special_tokens is true, but {:?} is not in the vocabulary",
                                 pipeline.post_processor().missing_token);
  }
  writes_type_ids_ =
      writes_offsets_ || (output_fields == OutputFields::kTypeIds &&
                          std::ranges::any_of(template_->pieces, &Template::Piece::type_id));
  if (!options.max_length) return;
  const size_t special_token_count =
      options.add_special_tokens ? template_->count_pieces(PieceKind::kSpecialToken) : 0;
  if (*options.max_length < special_token_count) {
    throw_error<InvalidArgument>("max_length = {}, but the special tokens alone require {}",
                                 *options.max_length, special_token_count);
  }
  token_budget_ = *options.max_length - special_token_count;
}

void SequenceEncoder::truncate_lengths(size_t (&lengths)[2], size_t text_index) const {
  if (lengths[0] + lengths[1] <= token_budget_) return;
  if (options_.truncation == Truncation::kOff) {
    throw_error<InvalidArgument>(
        "text {} has more than max_length = {} tokens, and truncation is off", text_index,
        *options_.max_length);
  }
  if (options_.truncation == Truncation::kLongestFirst) {
    const size_t shorter_index = lengths[0] > lengths[1] ? 1 : 0;
    lengths[shorter_index] = std::min(lengths[shorter_index], token_budget_ / 2);
    lengths[1 - shorter_index] = token_budget_ - lengths[shorter_index];
    return;
  }
  const size_t truncated_index = options_.truncation == Truncation::kOnlyFirst ? 0 : 1;
  if (lengths[1 - truncated_index] >= token_budget_ && token_budget_ > 0) {
    throw_error<InvalidArgument>(
        "text {} cannot be truncated to max_length = {} with truncation = {}: the other text of "
        "its pair has at least {} tokens; the limit is {}",
        text_index, *options_.max_length, truncated_index == 0 ? "only_first" : "only_second",
        lengths[1 - truncated_index], token_budget_ - 1);
  }
  lengths[1 - truncated_index] = std::min(lengths[1 - truncated_index], token_budget_);
  lengths[truncated_index] = token_budget_ - lengths[1 - truncated_index];
}

/// Fast path without an intermediate copy: a single text, truncated on the right if at all.
void SequenceEncoder::encode_in_place(std::string_view text, EncodedSequences& output) const {
  for (const Template::Piece& piece : template_->pieces) {
    if (piece.kind != PieceKind::kSpecialToken) {
      const size_t initial_token_count = output.ids.size();
      pipeline_.encode(text, {output.ids}, token_budget_);
      if (output.ids.size() - initial_token_count > token_budget_)
        output.ids.truncate(initial_token_count + token_budget_);
    } else if (options_.add_special_tokens) {
      output.ids.push_back(piece.id);
    }
  }
}

void SequenceEncoder::encode(std::string_view text, std::string_view pair, size_t text_index,
                             EncodedSequences& output) const {
  const bool truncates_right = options_.truncation_side == Side::kRight;
  if (!encodes_pairs_ && !writes_type_ids_ &&
      (!options_.max_length ||
       (truncates_right && options_.truncation == Truncation::kLongestFirst))) {
    return encode_in_place(text, output);
  }
  const size_t required_token_count =
      truncates_right && token_budget_ < SIZE_MAX ? token_budget_ + 1 : SIZE_MAX;
  struct {
    Buffer<TokenId> ids;
    Buffer<Span> offsets;
  } untruncated[2];
  size_t lengths[2];
  const auto encode_texts = [&](size_t token_count) {
    for (size_t i = 0; i < 2; ++i) {
      untruncated[i] = {};
      pipeline_.encode(i == 0 ? text : pair,
                       {untruncated[i].ids, writes_offsets_ ? &untruncated[i].offsets : nullptr},
                       token_count);
      lengths[i] = untruncated[i].ids.size();
    }
  };
  encode_texts(required_token_count);
  // With an odd `token_budget_` the longer text gets the extra token, which requires exact lengths.
  if (token_budget_ % 2 == 1 && std::min(lengths[0], lengths[1]) >= required_token_count)
    encode_texts(SIZE_MAX);
  truncate_lengths(lengths, text_index);
  std::array<std::span<const TokenId>, 2> ids;
  std::array<const Span*, 2> offsets{};
  for (size_t i = 0; i < 2; ++i) {
    const size_t skipped_count = truncates_right ? 0 : untruncated[i].ids.size() - lengths[i];
    ids[i] = {untruncated[i].ids.data() + skipped_count, lengths[i]};
    if (writes_offsets_) offsets[i] = untruncated[i].offsets.data() + skipped_count;
  }
  apply_template(ids, offsets, output);
}

void SequenceEncoder::apply_template(const std::array<std::span<const TokenId>, 2>& ids,
                                     const std::array<const Span*, 2>& offsets,
                                     EncodedSequences& output) const {
  for (const Template::Piece& piece : template_->pieces) {
    if (piece.kind != PieceKind::kSpecialToken) {
      const size_t i = piece.kind == PieceKind::kSequenceA ? 0 : 1;
      output.ids.append(ids[i]);
      for (const Span span : std::span(offsets[i], writes_offsets_ ? ids[i].size() : 0))
        output.offsets.push_back({span.begin, span.end, i == 1});
    } else if (options_.add_special_tokens) {
      output.ids.push_back(piece.id);
      if (writes_offsets_) output.offsets.push_back({});
    }
    if (!writes_type_ids_) continue;
    const size_t appended_count = output.ids.size() - output.type_ids.size();
    output.type_ids.set_end(
        std::fill_n(output.type_ids.prepare_append(appended_count), appended_count, piece.type_id));
  }
}

}  // namespace gnomon::tokenizer
