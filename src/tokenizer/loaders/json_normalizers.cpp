#include "core/enum_names.h"
#include "formats/text.h"
#include "tokenizer/loaders/json_components.h"

namespace gnomon::tokenizer::json {
namespace {

std::shared_ptr<const Normalizer> read_single_normalizer(Json node) {
  const std::string_view type = node["type"].string();
  if (type == "NFD") return make_unicode_form(UnicodeForm::kNfd);
  if (type == "NFKD") return make_unicode_form(UnicodeForm::kNfkd);
  if (type == "NFC") return make_unicode_form(UnicodeForm::kNfc);
  if (type == "NFKC") return make_unicode_form(UnicodeForm::kNfkc);
  if (type == "Lowercase") return make_lowercase();
  if (type == "StripAccents") return make_strip_accents();
  if (type == "Nmt") return make_nmt();
  if (type == "ByteLevel") return make_byte_level_normalizer();
  if (type == "Strip")
    return make_strip(node["strip_left"].boolean(), node["strip_right"].boolean());
  if (type == "Prepend") return make_prepend({std::string(node["prepend"].string())});
  if (type == "Replace")
    return make_replace(read_pattern(node["pattern"]), node["content"].string());
  if (type != "Precompiled") reject_type(node);
  return make_precompiled(read_charsmap(node));
}

}  // namespace

std::string read_charsmap(Json normalizer) {
  auto charsmap = decode_base64(normalizer["precompiled_charsmap"].string());
  if (!charsmap) normalizer["precompiled_charsmap"].reject("is not base64");
  return std::move(*charsmap);
}

void read_normalizer(Json node, Components& components) {
  if (!node) return;
  const std::string_view type = node["type"].string();
  if (type == "Sequence") {
    for (const Json child : node["normalizers"]) read_normalizer(child, components);
  } else if (type == "BertNormalizer") {
    const bool lowercase = node["lowercase"].boolean();
    const Normalizers normalizers =
        make_bert_normalizers({node["clean_text"].boolean(), node["handle_chinese_chars"].boolean(),
                               node["strip_accents"].boolean_or(lowercase), lowercase});
    components.normalizers.insert(components.normalizers.end(), normalizers.begin(),
                                  normalizers.end());
  } else {
    components.normalizers.push_back(read_single_normalizer(node));
  }
}

}  // namespace gnomon::tokenizer::json
