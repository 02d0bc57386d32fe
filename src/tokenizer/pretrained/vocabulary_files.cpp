#include "tokenizer/pretrained/vocabulary_files.h"

#include "core/errors.h"
#include "core/files.h"
#include "tokenizer/loaders/json_components.h"
#include "tokenizer/loaders/loaders.h"
#include "tokenizer/loaders/sentencepiece_file.h"

namespace gnomon::tokenizer {
namespace {

using PieceLayout = TokenizerClass::PieceLayout;

void add_piece(std::string_view text, double score, VocabularyData& data, Components& components) {
  components.vocabulary->add(text, data.scores.size());
  data.scores.push_back(score);
  components.first_free_id = data.scores.size();
}

std::string find_charsmap(Json normalizer) {
  const auto is_precompiled = [](Json node) { return node["type"].string_or("") == "Precompiled"; };
  for (const Json node : normalizer["normalizers"]) {
    if (is_precompiled(node)) return json::read_charsmap(node);
  }
  return is_precompiled(normalizer) ? json::read_charsmap(normalizer) : "";
}

VocabularyData read_serialized_vocabulary(const TokenizerClass& tokenizer_class,
                                          Json tokenizer_json, Components& components) {
  const Json model = tokenizer_json["model"];
  const std::string_view model_type = json::get_model_type(model);
  if (model_type != tokenizer_class.model_type) {
    model.reject(fmt::format("has type {}, but tokenizer_class {} requires {}", model_type,
                             tokenizer_class.name, tokenizer_class.model_type));
  }
  VocabularyData data;
  if (model_type == "Unigram") {
    // Python parses these scores, with correct rounding, unlike `tokenizers`.
    components.vocabulary = std::make_shared<Vocabulary>(model["vocab"].size());
    for (const Json piece : model["vocab"])
      add_piece(piece.at(0).string(), piece.at(1).number(), data, components);
    data.charsmap = find_charsmap(tokenizer_json["normalizer"]);
    return data;
  }
  components.vocabulary = read_vocabulary(model["vocab"]);
  if (model_type == "BPE") data.merges = json::read_merges(model, *components.vocabulary, "");
  return data;
}

/// fairseq models replace the first pieces with their own special tokens, and append the mask.
VocabularyData read_fairseq_vocabulary(const TokenizerClass& tokenizer_class,
                                       const TokenizerSettings& settings,
                                       const std::filesystem::path& path, Components& components) {
  const std::string content = read_file(path);
  const SentencePieceFile file(content, path.native());
  VocabularyData data;
  data.charsmap = file.normalizer_spec.charsmap;
  components.vocabulary = std::make_shared<Vocabulary>(file.pieces.size());
  const auto get_token = [&](std::string_view key) {
    return tokenizer_class.get_special_token(settings, key);
  };
  const bool is_camembert = tokenizer_class.piece_layout == PieceLayout::kCamembert;
  add_piece(is_camembert ? "<s>NOTUSED" : get_token("bos_token"), 0, data, components);
  add_piece(get_token("pad_token"), 0, data, components);
  add_piece(is_camembert ? "</s>NOTUSED" : get_token("eos_token"), 0, data, components);
  add_piece(get_token("unk_token"), 0, data, components);
  if (is_camembert) add_piece("<unk>NOTUSED", -100, data, components);
  for (size_t index = is_camembert ? 1 : 3; index < file.pieces.size(); ++index)
    add_piece(file.pieces[index].text, file.pieces[index].score, data, components);
  add_piece(get_token("mask_token"), 0, data, components);
  for (const Piece& piece : file.pieces) {
    if (piece.type != Piece::kControl && piece.type != Piece::kUserDefined) continue;
    data.piece_tokens.push_back(
        {.content = std::string(piece.text), .special = piece.type == Piece::kControl});
  }
  return data;
}

}  // namespace

std::optional<VocabularyData> read_class_vocabulary(const TokenizerClass& tokenizer_class,
                                                    const TokenizerSettings& settings,
                                                    const ModelFiles& files, Json tokenizer_json,
                                                    Components& components) {
  if (tokenizer_json)
    return read_serialized_vocabulary(tokenizer_class, tokenizer_json, components);
  if (tokenizer_class.model_type == "WordPiece") {
    const auto path = files.find("vocab.txt");
    if (!path) return std::nullopt;
    components.vocabulary = read_vocabulary_lines(*path);
    return VocabularyData();
  }
  if (tokenizer_class.model_type == "BPE") {
    const JsonDocument vocabulary = files.read_optional_json("vocab.json");
    if (!vocabulary.root()) return std::nullopt;
    components.vocabulary = read_vocabulary(vocabulary.root());
    VocabularyData data;
    data.merges = read_merges_txt(files.require("merges.txt"), *components.vocabulary);
    return data;
  }
  if (tokenizer_class.piece_layout == PieceLayout::kUnsupported) return std::nullopt;
  for (const char* name : {"sentencepiece.bpe.model", "tokenizer.model"}) {
    if (const auto path = files.find(name))
      return read_fairseq_vocabulary(tokenizer_class, settings, *path, components);
  }
  return std::nullopt;
}

}  // namespace gnomon::tokenizer
