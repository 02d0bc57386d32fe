#include <algorithm>
#include <charconv>

#include "core/errors.h"
#include "tokenizer/loaders/loaders.h"
#include "tokenizer/pretrained/settings.h"

namespace gnomon::tokenizer {
namespace {

void add_token_if_absent(AddedToken token, Components& components) {
  if (std::ranges::count(components.added_tokens, token.content, &AddedToken::content) == 0) {
    components.added_tokens.push_back(std::move(token));
  }
}

TokenId require_special_token_id(const std::string& content, const Components& components) {
  const auto added_token =
      std::ranges::find(components.added_tokens, content, &AddedToken::content);
  if (added_token != components.added_tokens.end() && added_token->id != kNoToken)
    return added_token->id;
  return components.vocabulary->require_id(content, "tokenizer_config.json's token");
}

}  // namespace

AddedToken read_added_token(Json token, bool is_special_by_default) {
  if (token.type() == Json::Type::kString) return {std::string(token.string())};
  const bool special = token["special"].boolean_or(is_special_by_default);
  return {.content = std::string(token["content"].string()),
          .special = special,
          .normalized = token["normalized"].boolean_or(!special),
          .single_word = token["single_word"].boolean_or(false),
          .lstrip = token["lstrip"].boolean_or(false),
          .rstrip = token["rstrip"].boolean_or(false)};
}

TokenId parse_id_key(Json token) {
  TokenId id = -1;
  const char* end = token.key().data() + token.key().size();
  if (std::from_chars(token.key().begin(), end, id).ptr != end || id < 0)
    token.reject("is not a token id; expected a non-negative int32 key");
  return id;
}

void add_configured_tokens(const LoadContext& context, Components& components) {
  for (const auto& [content, id] : context.options.special_tokens) {
    if (id < 0)
      throw_error<InvalidArgument>("special token {:?} has id {}; expected a non-negative id",
                                   content, id);
    components.added_tokens.push_back({content, id});
  }
  const Json config = context.config.root();
  for (const Json token : config["added_tokens_decoder"])
    components.added_tokens.emplace_back(read_added_token(token)).id = parse_id_key(token);
  for (const std::string_view key : kSpecialTokenKeys) {
    if (config[key]) add_token_if_absent(read_added_token(config[key]), components);
  }
  for (const Json token : config["additional_special_tokens"])
    add_token_if_absent(read_added_token(token), components);
  if (config["pad_token"]) components.pad_token = read_added_token(config["pad_token"]).content;
}

std::string resolve_special_token(const LoadContext& context, std::string_view key,
                                  std::string_view default_token, Components& components) {
  if (const Json configured_token = context.config[key])
    return read_added_token(configured_token).content;
  if (components.vocabulary->find(default_token))
    add_token_if_absent({std::string(default_token)}, components);
  return std::string(default_token);
}

void set_configured_post_processor(const LoadContext& context, Components& components) {
  const Json config = context.config.root();
  const auto find_id = [&](const char* flag_key, const char* key) -> std::optional<TokenId> {
    if (!config[flag_key].boolean_or(false)) return std::nullopt;
    if (!config[key]) config[flag_key].reject(fmt::format("is true, but {} is not set", key));
    return require_special_token_id(read_added_token(config[key]).content, components);
  };
  components.post_processor = TemplateProcessing::make_bos_eos(
      find_id("add_bos_token", "bos_token"), find_id("add_eos_token", "eos_token"));
}

}  // namespace gnomon::tokenizer
