#include "embedder/transformer_settings.h"

#include <algorithm>
#include <initializer_list>

#include "core/errors.h"
#include "formats/json_writer.h"

namespace gnomon::embedder {
namespace {

using Keys = std::initializer_list<std::string_view>;

/// These control downloading only. The reference replaces them with its caller's values.
const Keys kDownloadKeys = {"cache_dir", "local_files_only", "revision", "subfolder",
                            "token",     "trust_remote_code"};

/// The supported overrides of config.json.
const Keys kArchitectureKeys = {"activation", "hidden_act", "layer_norm_eps", "n_layers",
                                "num_hidden_layers"};

void reject_unknown_keys(Json object, std::initializer_list<Keys> known_keys) {
  for (const Json member : object) {
    const bool is_known = std::ranges::any_of(
        known_keys, [&](Keys keys) { return std::ranges::count(keys, member.key()) > 0; });
    if (member && !is_known)
      object.reject(fmt::format("has the unsupported key {:?}", member.key()));
  }
}

void require_value(Json setting, std::string_view expected) {
  if (setting.string_or(expected) != expected)
    setting.reject(fmt::format("is {}, but only {:?} is supported", setting.dump(), expected));
}

/// transformers writes 1e30, and some configurations -1, for no limit.
std::optional<size_t> to_length(Json length) {
  const double value = length.number_or(0);
  return value >= 1 && value < 1e9 ? std::optional(static_cast<size_t>(value)) : std::nullopt;
}

/// Returns `base` with the members of `overrides` added or replaced.
JsonDocument merge_json_objects(const JsonDocument& base, Json overrides, const std::string& name) {
  std::string json;
  JsonWriter writer(json);
  writer.begin_object();
  for (const Json member : base.root()) {
    if (!overrides.contains(member.key())) writer.write_member(member.key(), member);
  }
  for (const Json member : overrides) writer.write_member(member.key(), member);
  writer.end_object();
  return {json, name};
}

}  // namespace

TransformerSettings::TransformerSettings(const ModelFiles& files, TransformerTask task) {
  for (const char* model_type :
       {"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"}) {
    document_ = files.read_optional_json(fmt::format("sentence_{}_config.json", model_type));
    if (document_.root().size() > 0) break;
  }
  check_keys();
  check_task(task);
}

void TransformerSettings::check_keys() const {
  reject_unknown_keys(
      document_.root(),
      {{"config_args", "config_kwargs", "do_lower_case", "document_length", "max_seq_length",
        "modality_config", "model_args", "model_kwargs", "module_output_name", "processing_kwargs",
        "processor_kwargs", "query_length", "tokenizer_args", "transformer_task"},
       // These select how the same function is computed.
       {"backend", "unpad_inputs"},
       kDownloadKeys});
  reject_unknown_keys(
      get_keyword_arguments("model_kwargs", "model_args"),
      {// These select kernels, devices and number types. The accuracy target is the f32 result.
       {"attn_implementation", "device_map", "dtype", "low_cpu_mem_usage", "torch_dtype",
        "use_safetensors"},
       // The pooler's output is not used.
       {"add_pooling_layer"},
       kDownloadKeys});
  reject_unknown_keys(get_config_overrides(),
                      {kArchitectureKeys,
                       // Dropout is disabled at inference.
                       {"attention_dropout", "attention_probs_dropout_prob", "classifier_dropout",
                        "dropout", "hidden_dropout_prob"},
                       // These add outputs that are not read.
                       {"output_attentions", "output_hidden_states", "use_cache"},
                       kDownloadKeys});
  // The other members of processing_kwargs apply to other modalities or to chat templates.
  for (const char* group : {"text", "common"}) {
    reject_unknown_keys(
        document_["processing_kwargs"][group],
        {{"add_special_tokens", "max_length", "padding_side", "return_token_type_ids",
          "truncation"},
         // Padding is masked.
         {"pad_to_multiple_of", "padding"},
         // These do not affect the ids. `stride` applies only to overflowing tokens.
         {"return_tensors", "stride", "verbose"}});
  }
}

void TransformerSettings::check_task(TransformerTask task) const {
  struct TaskNames {
    std::string_view task;
    std::string_view module_output;
    std::string_view method_output;
  };
  constexpr TaskNames kTaskNames[] = {
      {"feature-extraction", "token_embeddings", "last_hidden_state"},
      {"sequence-classification", "scores", "logits"},
      {"text-generation", "causal_logits", "logits"}};
  const TaskNames& names = kTaskNames[static_cast<size_t>(task)];
  require_value(document_["transformer_task"], names.task);
  require_value(document_["module_output_name"], names.module_output);
  for (const char* modality : {"text", "message"}) {
    require_value(document_["modality_config"][modality]["method"], "forward");
    require_value(document_["modality_config"][modality]["method_output_name"],
                  names.method_output);
  }
  if (!uses_chat_template() || task == TransformerTask::kFeatureExtraction) return;
  // These add no message and no text, unless the template reads them, which PairTemplate rejects.
  reject_unknown_keys(document_["processing_kwargs"]["chat_template"], {{"add_generation_prompt"}});
  if (document_["modality_config"]["message"]["format"].string_or("") == "structured")
    document_["modality_config"]["message"]["format"].reject(
        R"(is "structured", but only "flat" is supported)");
}

Json TransformerSettings::get_keyword_arguments(std::string_view name,
                                                std::string_view legacy_name) const {
  return document_[document_.root().contains(legacy_name) ? legacy_name : name];
}

Json TransformerSettings::get_tokenizer_overrides() const {
  return get_keyword_arguments("processor_kwargs", "tokenizer_args");
}

Json TransformerSettings::get_config_overrides() const {
  return get_keyword_arguments("config_kwargs", "config_args");
}

JsonDocument TransformerSettings::apply_config_overrides(const JsonDocument& config) const {
  if (!find_architecture_override() || !config.root()) return config;
  return merge_json_objects(config, get_config_overrides(), "config.json with config_kwargs");
}

std::optional<Json> TransformerSettings::find_architecture_override() const {
  for (const Json member : get_config_overrides()) {
    if (std::ranges::count(kArchitectureKeys, member.key()) > 0) return member;
  }
  return std::nullopt;
}

Json TransformerSettings::find_call_arguments(std::string_view key) const {
  const Json groups = document_["processing_kwargs"];
  return groups[groups["common"].contains(key) ? "common" : "text"];
}

Json TransformerSettings::get_call_argument(std::string_view key) const {
  return find_call_arguments(key)[key];
}

Truncation TransformerSettings::get_truncation() const {
  if (!find_call_arguments("truncation").contains("truncation")) return Truncation::kLongestFirst;
  const Json strategy = get_call_argument("truncation");
  if (strategy.type() != Json::Type::kString)
    return strategy.boolean_or(false) ? Truncation::kLongestFirst : Truncation::kOff;
  return strategy.string() == "do_not_truncate" ? Truncation::kOff
                                                : parse_truncation(strategy.string());
}

std::optional<size_t> TransformerSettings::get_max_length(TextKind kind, Json tokenizer_config,
                                                          Json model_config) const {
  if (get_truncation() == Truncation::kOff) return std::nullopt;
  constexpr PerTextKind<std::string_view> kLengthKeys = {{"", "query_length", "document_length"}};
  const Json call_length = find_call_arguments("max_length").contains("max_length")
                               ? get_call_argument("max_length")
                               : document_[kLengthKeys[kind]];
  const Json overrides = get_tokenizer_overrides();
  for (const Json length :
       {call_length, overrides["model_max_length"], document_["max_seq_length"]}) {
    if (length.number_or(0) >= 1) return to_length(length);
  }
  const Json saved_length = tokenizer_config.contains("model_max_length")
                                ? tokenizer_config["model_max_length"]
                            : overrides["max_len"] ? overrides["max_len"]
                                                   : tokenizer_config["max_len"];
  if (saved_length.number_or(0) < 1) return std::nullopt;
  // A decoder has no position table from which to derive its limit.
  const auto position_count = to_length(model_config["max_position_embeddings"]);
  if (!position_count) return to_length(saved_length);
  return std::min(to_length(saved_length).value_or(*position_count), *position_count);
}

}  // namespace gnomon::embedder
