#include "tokenizer/pretrained/added_token_files.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "tokenizer/loaders/json_components.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon::tokenizer {
namespace {

/// The added tokens of a tokenizer under construction, indexed by content.
class TokenRegistry {
 public:
  explicit TokenRegistry(Components& components)
      : components_(components),
        next_id_(static_cast<TokenId>(
            components.first_free_id.value_or(components.vocabulary->size()))) {
    for (AddedToken& token : std::exchange(components.added_tokens, {})) insert(std::move(token));
  }

  bool contains(const std::string& content) const { return indices_.contains(content); }

  /// A token that is already registered keeps its id and takes the new flags.
  void insert(AddedToken token) {
    if (token.content.empty()) return;
    std::vector<AddedToken>& tokens = components_.added_tokens;
    const auto [entry, is_new] = indices_.try_emplace(token.content, tokens.size());
    token.id = is_new ? components_.vocabulary->find(token.content).value_or(next_id_)
                      : tokens[entry->second].id;
    next_id_ = std::max(next_id_, token.id + 1);
    (is_new ? tokens.emplace_back() : tokens[entry->second]) = std::move(token);
  }

 private:
  Components& components_;
  TokenId next_id_;
  std::unordered_map<std::string, size_t> indices_;
};

bool contains_token(const std::vector<AddedToken>& tokens, std::string_view content) {
  return std::ranges::find(tokens, content, &AddedToken::content) != tokens.end();
}

/// Returns the tokens of kSpecialTokenKeys, and then those of any other key that ends in "_token".
std::vector<AddedToken> list_named_tokens(const ClassContext& context, Json tokenizer_json) {
  const TokenizerSettings& settings = context.settings;
  std::vector<AddedToken> tokens;
  for (const std::string_view key : kSpecialTokenKeys) {
    if (settings[key].type() == Json::Type::kObject) {
      tokens.push_back(read_added_token(settings[key]));
      continue;
    }
    std::string content = context.tokenizer_class.get_special_token(settings, key);
    if (key == "pad_token" && content.empty() && !settings.contains(key))
      content = tokenizer_json["padding"]["pad_token"].string_or("");
    tokens.push_back({.content = std::move(content),
                      .lstrip = key == "mask_token" && context.tokenizer_class.mask_strips_left});
  }
  const auto sources = {settings.tokenizer_config, settings.special_tokens_map, settings.overrides};
  for (const Json source : sources) {
    for (const Json member : source) {
      const Json value = settings[member.key()];
      const bool is_token = value.type() == Json::Type::kString ||
                            (value.type() == Json::Type::kObject && value["content"]);
      if (is_token && member.key().ends_with("_token")) tokens.push_back(read_added_token(value));
    }
  }
  for (const Json source : sources) {
    for (const Json group :
         {source["extra_special_tokens"], source["model_specific_special_tokens"]}) {
      if (group.type() != Json::Type::kObject) continue;
      for (const Json token : group) tokens.push_back(read_added_token(token));
    }
  }
  for (AddedToken& token : tokens) token.special = true;
  return tokens;
}

/// Returns the list of `extra_special_tokens`, whose former name is `additional_special_tokens`.
/// It is null if the settings have no such list.
std::optional<std::vector<AddedToken>> read_extra_tokens(const TokenizerSettings& settings) {
  const JsonDocument null_document;
  const TokenizerSettings saved{settings.overrides, null_document.root(),
                                settings.tokenizer_config};
  std::string_view key = "extra_special_tokens";
  if (saved[key].size() == 0 && saved.contains("additional_special_tokens"))
    key = "additional_special_tokens";
  std::optional<std::vector<AddedToken>> tokens;
  if (saved.contains(key) && !saved[key]) tokens.emplace();
  for (const Json list : {saved[key], settings.special_tokens_map["extra_special_tokens"]}) {
    if (list.type() != Json::Type::kArray) continue;
    if (!tokens) tokens.emplace();
    for (const Json token : list) tokens->push_back(read_added_token(token));
  }
  return tokens;
}

/// The fallback for `read_extra_tokens`.
std::vector<AddedToken> list_default_extra_tokens(const ClassContext& context) {
  if (!context.data.piece_tokens.empty()) return context.data.piece_tokens;
  std::vector<AddedToken> tokens;
  const Json saved_list = context.settings["additional_special_tokens"];
  for (const Json token : saved_list) tokens.push_back(read_added_token(token));
  if (!saved_list && context.tokenizer_class.list_additional_tokens != nullptr) {
    for (std::string& content : context.tokenizer_class.list_additional_tokens(context.settings))
      tokens.push_back({std::move(content)});
  }
  return tokens;
}

/// Returns the saved added tokens by their saved ids.
std::map<TokenId, AddedToken> read_saved_tokens(const TokenizerSettings& settings,
                                                const std::vector<AddedToken>& extra_tokens,
                                                const ModelFiles& files, Json tokenizer_json) {
  std::map<TokenId, AddedToken> tokens;
  if (settings.contains("added_tokens_decoder")) {
    for (const Json token : settings["added_tokens_decoder"])
      tokens[parse_id_key(token)] = read_added_token(token, false);
    return tokens;
  }
  const JsonDocument legacy_file = files.read_optional_json("added_tokens.json");
  for (const Json id : legacy_file.root()) {
    const bool is_special =
        contains_token(extra_tokens, id.key()) ||
        std::ranges::any_of(kSpecialTokenKeys, [&](std::string_view key) {
          return settings[key] && read_added_token(settings[key]).content == id.key();
        });
    tokens[json::read_id(id)] = {
        .content = std::string(id.key()), .special = is_special, .normalized = !is_special};
  }
  for (const Json token : tokenizer_json["added_tokens"])
    tokens[json::read_id(token["id"])] = read_added_token(token, false);
  return tokens;
}

}  // namespace

void register_added_tokens(const ClassContext& context, const ModelFiles& files,
                           Json tokenizer_json, Components& components) {
  const TokenizerSettings& settings = context.settings;
  const std::vector<AddedToken> named_tokens = list_named_tokens(context, tokenizer_json);
  const auto saved_extra_tokens = read_extra_tokens(settings);
  TokenRegistry registry(components);
  for (auto& [id, token] :
       read_saved_tokens(settings, saved_extra_tokens.value_or(std::vector<AddedToken>()), files,
                         tokenizer_json)) {
    token.special |= contains_token(named_tokens, token.content);
    registry.insert(std::move(token));
  }

  // Where several new special tokens have the same content, the last one's flags apply.
  std::vector<AddedToken> special_tokens = named_tokens;
  for (AddedToken& token : saved_extra_tokens.value_or(list_default_extra_tokens(context)))
    special_tokens.push_back(std::move(token));
  if (context.tokenizer_class.resets_special_tokens) {
    for (AddedToken& token : special_tokens) token = {token.content};
  } else {
    std::erase_if(special_tokens,
                  [&](const AddedToken& token) { return registry.contains(token.content); });
  }
  for (AddedToken& token : special_tokens) registry.insert(std::move(token));

  if (settings["split_special_tokens"].boolean_or(false)) {
    for (AddedToken& token : components.added_tokens) token.is_encoded_as_text = token.special;
  }
}

}  // namespace gnomon::tokenizer
