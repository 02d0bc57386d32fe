#include "core/errors.h"
#include "tokenizer/loaders/json_components.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon::tokenizer {
namespace {

bool ends_with_byte_level(Json pre_tokenizer) {
  const Json steps = pre_tokenizer["pretokenizers"];
  if (steps.size() > 0) return ends_with_byte_level(steps.at(steps.size() - 1));
  return pre_tokenizer["type"].string_or("") == "ByteLevel";
}

}  // namespace

void json::reject_type(Json component) {
  component.reject(fmt::format("of type {:?} is not supported", component["type"].string_or("")));
}

TokenId json::read_id(Json node) {
  return static_cast<TokenId>(node.unsigned_integer(Vocabulary::kMaxIdCount - 1));
}

std::string_view json::read_character(Json node) {
  if (unicode::count_characters(node.string()) != 1)
    node.reject(fmt::format("is {:?}; expected one character", node.string()));
  return node.string();
}

std::shared_ptr<const Pattern> json::read_pattern(Json node) {
  return node["Regex"] ? make_regex(node["Regex"].string()) : make_literal(node["String"].string());
}

Components read_tokenizer_json(Json root, size_t thread_count) {
  if (root["version"].string_or("1.0") != "1.0")
    root["version"].reject(fmt::format(R"(is {:?}; expected "1.0")", root["version"].string()));
  if (!root["model"]) root["model"].reject("is missing");
  Components components;
  for (const Json token : root["added_tokens"])
    components.added_tokens.push_back(read_added_token(token));
  // BPE accepts raw bytes, which avoids applying the byte-level encoding to the entire text.
  const bool is_byte_level =
      json::get_model_type(root["model"]) == "BPE" && ends_with_byte_level(root["pre_tokenizer"]);
  json::read_model(root["model"], is_byte_level, thread_count, components);
  json::read_normalizer(root["normalizer"], components);
  json::read_pre_tokenizer(root["pre_tokenizer"], is_byte_level, components);
  json::read_post_processor(root["post_processor"], components);
  if (root["decoder"]) components.decoder = json::read_decoder(root["decoder"]);
  components.pad_token = root["padding"]["pad_token"].string_or("");
  return components;
}

}  // namespace gnomon::tokenizer
