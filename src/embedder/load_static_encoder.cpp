#include "embedder/load_encoder.h"
#include "encoder/static_encoder.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/pretrained/load_pretrained.h"

namespace gnomon::embedder {
namespace {

constexpr size_t kModel2VecMaxLength = 512;

/// `model` is the "model" object of tokenizer.json. Returns kNoToken if it has no unknown token.
TokenId find_unknown_id(Json model, const std::optional<Tokenizer>& tokenizer) {
  const Json id = model["unk_id"];
  const TokenId unknown_id =
      id ? static_cast<TokenId>(id.unsigned_integer(INT32_MAX)) : tokenizer::kNoToken;
  const Json token = model["unk_token"];
  return token && tokenizer ? tokenizer->token_to_id(token.string()).value_or(unknown_id)
                            : unknown_id;
}

}  // namespace

LoadedEncoder load_static_encoder(const EncoderLoadContext& context) {
  if (context.options.device.kind == Device::Kind::kCuda) {
    throw_error<InvalidArgument>("cannot use {}: a static model runs only on the CPU",
                                 context.options.device.name());
  }
  const ModelFiles& files = context.config.get_weight_files();
  Safetensors weights;
  files.read_safetensors("model.safetensors", weights);
  const JsonDocument tokenizer_json = files.read_optional_json("tokenizer.json");
  const bool is_model2vec = encoder::is_model2vec(weights);
  const TokenId ignored_id = is_model2vec
                                 ? find_unknown_id(tokenizer_json["model"], context.tokenizer)
                                 : tokenizer::kNoToken;
  LoadedEncoder loaded = wrap_fixed_precision_encoder(
      encoder::make_static_encoder(std::move(weights), ignored_id, context.thread_count),
      {Device::Kind::kCpu}, Engine::kNative, "it is a static model", context.options);

  const Json settings =
      is_model2vec ? context.config.model_config.root() : tokenizer_json["truncation"];
  if (settings["max_length"]) loaded.max_length = settings["max_length"].unsigned_integer();
  if (is_model2vec && !settings.contains("max_length")) loaded.max_length = kModel2VecMaxLength;
  if (!is_model2vec) loaded.truncation_side = tokenizer::read_direction(settings);
  return loaded;
}

}  // namespace gnomon::embedder
