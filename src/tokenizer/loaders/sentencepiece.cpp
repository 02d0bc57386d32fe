// Builds a pipeline that matches the `sentencepiece` library for a .model file.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/errors.h"
#include "core/files.h"
#include "tokenizer/byte_encoding.h"
#include "tokenizer/loaders/loaders.h"
#include "tokenizer/loaders/pre_tokenizer_steps.h"
#include "tokenizer/loaders/sentencepiece_file.h"
#include "tokenizer/models/bpe.h"

namespace gnomon::tokenizer {
namespace {

void set_sentencepiece_unigram(const SentencePieceFile& file, Components& components) {
  float min_score = FLT_MAX;
  for (const Piece& piece : file.pieces) {
    if (piece.type == Piece::kNormal) min_score = std::min(min_score, piece.score);
  }
  UnigramOptions options{.unk_id = file.unk_id,
                         .unk_score = min_score - 10,
                         .byte_fallback = file.byte_fallback,
                         .is_sentencepiece = true};
  for (const Piece& piece : file.pieces) {
    const double user_defined_score = 0.1 * static_cast<double>(piece.text.size() - 1);
    options.scores.push_back(piece.type == Piece::kNormal        ? piece.score
                             : piece.type == Piece::kUserDefined ? user_defined_score
                                                                 : NAN);
  }
  components.model = make_unigram(components.vocabulary, std::move(options));
}

void set_sentencepiece_bpe(const SentencePieceFile& file, Components& components) {
  std::vector<float> scores;
  scores.reserve(file.pieces.size());
  for (const Piece& piece : file.pieces) scores.push_back(piece.score);
  std::ranges::sort(scores, std::greater());
  std::vector<int32_t> ranks;
  for (const Piece& piece : file.pieces) {
    if (piece.type == Piece::kUnused)
      file.reject(
          fmt::format("has BPE piece {:?} of type UNUSED, which is not supported", piece.text));
    const auto rank =
        std::ranges::lower_bound(scores, piece.score, std::greater()) - scores.begin();
    if (piece.type == Piece::kUserDefined) {
      components.added_tokens.push_back({.content = std::string(piece.text),
                                         .id = static_cast<TokenId>(ranks.size()),
                                         .special = false,
                                         .normalized = true,
                                         .is_content_normalized = true});
    }
    ranks.push_back(piece.type == Piece::kNormal ? static_cast<int32_t>(rank) : -1);
    for (size_t offset = 0, size = 0; piece.type == Piece::kNormal && offset < piece.text.size();
         offset += size) {
      size = unicode::decode_character(piece.text, offset).size;
      if (!components.vocabulary->find(piece.text.substr(offset, size))) {
        file.reject(fmt::format("has BPE piece {:?}, whose character {:?} is not in the vocabulary",
                                piece.text, piece.text.substr(offset, size)));
      }
    }
  }
  components.model =
      make_bpe(components.vocabulary, derive_merges_from_ranks(*components.vocabulary, ranks),
               {.unk_token = std::string(file.pieces[file.unk_id].text),
                .fuse_unk = true,
                .byte_fallback = file.byte_fallback});
}

}  // namespace

Components read_sentencepiece(const std::filesystem::path& path, const LoadContext& context) {
  using enum NormalizerSpec::DummyWhitespace;
  const std::string content = read_file(path);
  SentencePieceFile file(content, path.native());
  if (file.model_type != SentencePieceFile::kUnigram &&
      file.model_type != SentencePieceFile::kBpe) {
    file.reject(fmt::format("has model_type = {}; only UNIGRAM (1) and BPE (2) are supported",
                            file.model_type));
  }
  Components components;
  components.vocabulary = std::make_shared<Vocabulary>(file.pieces.size());
  for (size_t id = 0; id < file.pieces.size(); ++id) {
    const Piece& piece = file.pieces[id];
    components.vocabulary->add(piece.text, id);
    if (piece.type == Piece::kControl || piece.type == Piece::kUnknown) {
      components.added_tokens.push_back({.content = std::string(piece.text),
                                         .id = static_cast<TokenId>(id),
                                         .is_matched_in_text = false});
    }
  }
  (file.model_type == SentencePieceFile::kBpe ? set_sentencepiece_bpe : set_sentencepiece_unigram)(
      file, components);
  add_configured_tokens({context.options, {}, {}}, components);
  set_configured_post_processor(context, components);

  file.normalizer_spec.dummy_whitespace = !file.add_dummy_prefix            ? kNone
                                          : file.treat_whitespace_as_suffix ? kSuffix
                                                                            : kPrefix;
  components.normalizers = {make_sentencepiece_normalizer(file.normalizer_spec)};
  const auto has_space = [](std::string_view symbol) {
    return symbol.find(kMetaspace) != symbol.npos || symbol.find(' ') != symbol.npos;
  };
  if (file.normalizer_spec.escape_whitespaces) {
    // Spaces are escaped only on cache misses, unless a user-defined symbol must be matched in the
    // escaped text.
    if (std::ranges::any_of(file.normalizer_spec.user_defined_symbols, has_space)) {
      components.normalizers.push_back(make_replace(make_literal(" "), kMetaspace));
    }
    add_metaspace(kMetaspace, PrependScheme::kNever, false, components);
  }
  components.decoder = decoders::make_metaspace(kMetaspace, false);
  components.decoder.push_back({DecoderStep::Kind::kByteFallback});
  components.decoder.push_back({DecoderStep::Kind::kFuse});
  const auto dummy_whitespace = file.normalizer_spec.dummy_whitespace;
  components.decoder.push_back(decoders::make_strip(" ", dummy_whitespace == kPrefix ? 1 : 0,
                                                    dummy_whitespace == kSuffix ? 1 : 0)[0]);
  return components;
}

}  // namespace gnomon::tokenizer
