#include "embedder/load_tokenizer.h"

#include "core/errors.h"
#include "encoder/architectures/architecture.h"
#include "tokenizer/loaders/loaders.h"
#include "tokenizer/pretrained/load_pretrained.h"

namespace gnomon::embedder {
namespace {

Tokenizer make_tokenizer(tokenizer::Components components, size_t thread_count) {
  return {std::make_shared<tokenizer::Pipeline>(std::move(components)), thread_count};
}

Side read_side(const PipelineConfig& config, std::string_view key, Side default_side) {
  for (const Json side :
       {config.settings.get_call_argument(key), config.settings.get_tokenizer_overrides()[key],
        config.tokenizer_config[key]}) {
    if (!side) continue;
    if (side.string() != "left" && side.string() != "right")
      side.reject(fmt::format(R"(is {}, but must be "left" or "right")", side.dump()));
    return parse_side(side.string());
  }
  return default_side;
}

/// With modules.json, the reference applies a chat template only if `modality_config` says so.
void reject_chat_template(const PipelineConfig& config) {
  if (config.has_modules || config.pair_template) return;
  if (config.tokenizer_config["chat_template"] || config.transformer.find("chat_template.jinja")) {
    throw_error<FormatError>(
        "model {} has a chat_template, which sentence-transformers applies without modules.json "
        "and which is not supported; pass `tokenizer` to encode texts without the template",
        config.transformer.name());
  }
}

void reject_left_padding(const PipelineConfig& config, Side default_side) {
  const encoder::Architecture* architecture =
      encoder::find_architecture(config.model_config.root());
  if (read_side(config, "padding_side", default_side) == Side::kLeft && architecture != nullptr &&
      architecture->depends_on_left_padding(config.has_classifier)) {
    throw_error<FormatError>(
        R"(model {} has padding_side "left", with which the reference's output for a text depends )"
        R"(on the other texts in its batch; set padding_side to "right")",
        config.transformer.name());
  }
}

/// The reference measures the prompt's length after padding it, and excludes that many tokens.
void reject_padded_prompt(const PipelineConfig& config) {
  if (config.pools_prompt) return;
  const Json padding = config.settings.get_call_argument("padding");
  const Json multiple = config.settings.get_call_argument("pad_to_multiple_of");
  if (multiple || padding.dump() == R"("max_length")")
    (multiple ? multiple : padding).reject("is not supported with include_prompt = false");
}

}  // namespace

LoadedTokenizer load_tokenizer(const PipelineConfig& config, const ModelOptions& options,
                               size_t thread_count) {
  if (options.tokenizer)
    return {options.tokenizer, read_side(config, "truncation_side", Side::kRight)};
  if (config.is_static) {
    // Static models use the `tokenizers` library directly, without tokenizer_config.json.
    auto components = tokenizer::load_if_present(config.transformer, {});
    if (!components) return {};
    return {make_tokenizer(std::move(*components), thread_count)};
  }
  const Json returns_type_ids = config.settings.get_call_argument("return_token_type_ids");
  auto pretrained = tokenizer::load_pretrained(
      config.transformer,
      {.tokenizer_config = config.tokenizer_config.root(),
       .model_config = config.model_config.root(),
       .overrides = config.settings.get_tokenizer_overrides(),
       .returns_type_ids =
           returns_type_ids ? std::optional(returns_type_ids.boolean()) : std::nullopt,
       .lowercases = config.settings.lowercases()});
  if (!pretrained) return {};
  reject_chat_template(config);
  reject_padded_prompt(config);
  reject_left_padding(config, pretrained->padding_side);
  return {make_tokenizer(std::move(pretrained->components), thread_count),
          read_side(config, "truncation_side", pretrained->truncation_side)};
}

}  // namespace gnomon::embedder
