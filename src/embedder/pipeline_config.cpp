#include "embedder/pipeline_config.h"

#include <algorithm>
#include <ranges>

#include "core/bytes.h"
#include "core/enum_names.h"
#include "core/files.h"
#include "encoder/lora_adapter.h"
#include "hub/repository.h"

namespace gnomon::embedder {
namespace {

using encoder::kPoolingNames;
using Kind = PipelineConfig::Module::Kind;

constexpr std::string_view kPooledFeature = "sentence_embedding";
constexpr EnumNames<Kind, 3> kOutputModuleTypes = {
    {{"Dense", Kind::kDense}, {"LayerNorm", Kind::kLayerNorm}, {"Normalize", Kind::kNormalize}}};
/// In the order of kPoolingNames.
constexpr std::array<std::string_view, 6> kPoolingFlags = {
    "pooling_mode_cls_token",           "pooling_mode_max_tokens",
    "pooling_mode_mean_tokens",         "pooling_mode_mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"};

void read_pooling(Json config, PipelineConfig& pipeline) {
  std::vector<PoolingMode> modes;
  const auto add_mode = [&](Json name) {
    modes.push_back(parse_enum<FormatError>(kPoolingNames, "pooling_mode", name.string()));
  };
  const Json mode_names = config["pooling_mode"];
  if (mode_names.type() == Json::Type::kString) {
    add_mode(mode_names);
  } else if (mode_names) {
    for (const Json name : mode_names) add_mode(name);
  } else {
    for (size_t i = 0; i < kPoolingNames.size(); ++i) {
      if (config[kPoolingFlags[i]].boolean_or(false)) modes.push_back(kPoolingNames[i].second);
    }
  }
  if (!modes.empty()) pipeline.pooling.modes = modes;
  pipeline.pools_prompt = config["include_prompt"].boolean_or(true);
}

/// Strips the package of a sentence-transformers class, since it differs between versions.
std::string_view get_class_name(Json module) {
  const std::string_view type = module["type"].string();
  return type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : type;
}

void read_output_module(Kind kind, const ModelFiles& module_files, PipelineConfig& pipeline) {
  const JsonDocument config = module_files.read_optional_json("config.json");
  const std::string input_name(config["module_input_name"].string_or(kPooledFeature));
  pipeline.output_modules.push_back(
      {kind, module_files,
       kind == Kind::kDense ? std::optional(config["out_features"].unsigned_integer())
                            : std::nullopt,
       input_name, std::string(config["module_output_name"].string_or(input_name))});
}

void read_logit_score(Json config, PipelineConfig& pipeline) {
  if (config["module_input_name"].string_or("causal_logits") != "causal_logits")
    config["module_input_name"].reject(R"(must be "causal_logits")");
  pipeline.logit_score = {config["true_token_id"].unsigned_integer()};
  if (const Json id = config["false_token_id"])
    pipeline.logit_score->false_id = id.unsigned_integer();
}

/// Removes the modules that do not contribute to the feature that the task returns.
void remove_unused_modules(Json modules, Task task, PipelineConfig& pipeline) {
  const bool returns_scores =
      task == Task::kRerank && std::ranges::count(pipeline.output_modules, "scores",
                                                  &PipelineConfig::Module::output_name) > 0;
  std::string feature(returns_scores ? "scores" : kPooledFeature);
  std::vector<PipelineConfig::Module> used_modules;
  for (PipelineConfig::Module& module : std::views::reverse(pipeline.output_modules)) {
    if (module.output_name != feature) continue;
    feature = module.input_name;
    used_modules.insert(used_modules.begin(), std::move(module));
  }
  if (feature != kPooledFeature) {
    modules.reject(fmt::format(
        "has module_input_name {:?}, which is no earlier module's module_output_name", feature));
  }
  pipeline.output_modules = std::move(used_modules);
}

void read_modules(const ModelFiles& files, Json modules, Task task, PipelineConfig& pipeline) {
  size_t index = 0;
  bool is_pooled = false;
  for (const Json module : modules) {
    const std::string_view type = get_class_name(module);
    const ModelFiles module_files = files.get_subdirectory(module["path"].string());
    const auto output_type =
        std::ranges::find(kOutputModuleTypes, type, &std::pair<std::string_view, Kind>::first);
    if (index == 0 &&
        (type == "Transformer" || (type == "StaticEmbedding" && task == Task::kEmbed))) {
      pipeline.transformer = module_files;
      is_pooled = pipeline.is_static = type == "StaticEmbedding";
    } else if (index == 1 && type == "Pooling" && !is_pooled) {
      read_pooling(JsonDocument::read(module_files.require("config.json")).root(), pipeline);
      is_pooled = true;
    } else if (index == 1 && type == "LogitScore" && task == Task::kRerank && modules.size() == 2) {
      read_logit_score(JsonDocument::read(module_files.require("config.json")).root(), pipeline);
    } else if (is_pooled && output_type != kOutputModuleTypes.end()) {
      read_output_module(output_type->second, module_files, pipeline);
    } else {
      module["type"].reject(fmt::format("{:?} is not supported as module {}", type, index));
    }
    ++index;
  }
  if (!is_pooled && task == Task::kEmbed)
    modules.reject("needs a Transformer and then a Pooling module");
  pipeline.has_classifier = !is_pooled;
  if (is_pooled) remove_unused_modules(modules, task, pipeline);
  pipeline.has_final_normalize =
      !pipeline.output_modules.empty() && pipeline.output_modules.back().kind == Kind::kNormalize;
  if (pipeline.has_final_normalize) pipeline.output_modules.pop_back();
}

/// The output layer that a transformer was saved with.
enum class Head { kUnknown, kSequenceClassifier, kCausalLm, kOther };

Head get_head(Json config) {
  const Json architectures = config["architectures"];
  if (architectures.size() == 0) return Head::kUnknown;
  const std::string_view name = architectures.at(0).string();
  if (name.ends_with("ForSequenceClassification")) return Head::kSequenceClassifier;
  return name.ends_with("ForCausalLM") ? Head::kCausalLm : Head::kOther;
}

bool has_sequence_classifier(Json config, Json adapter_config) {
  return get_head(config) == Head::kSequenceClassifier ||
         adapter_config["task_type"].string_or("") == "SEQ_CLS";
}

/// The model_type in config_sentence_transformers.json.
std::string_view get_model_type(Task task) {
  return task == Task::kEmbed ? "SentenceTransformer" : "CrossEncoder";
}

/// Infers the pipeline of a model without modules.json.
void infer_pipeline(Json config, Task task, PipelineConfig& pipeline) {
  pipeline.has_classifier = task == Task::kRerank;
  pipeline.has_final_normalize = pipeline.is_static && config["normalize"].boolean_or(false);
  if (get_head(config) != Head::kCausalLm) return;
  if (task == Task::kRerank) pipeline.logit_score = PipelineConfig::LogitScore();
  if (config["is_causal"].boolean_or(true)) pipeline.pooling.modes = {PoolingMode::kLast};
}

void read_score_settings(Json settings, Json config, PipelineConfig& pipeline) {
  if (pipeline.has_classifier && !pipeline.logit_score && get_head(config) != Head::kUnknown &&
      !has_sequence_classifier(config, pipeline.adapter_config.root())) {
    config["architectures"].reject(
        "names no ForSequenceClassification model, so this is not a cross-encoder");
  }
  if (pipeline.has_classifier) pipeline.pooling.modes = {PoolingMode::kFirst};
  for (const Json activation :
       {settings["activation_fn"], config["sentence_transformers"]["activation_fn"],
        config["sbert_ce_default_activation_function"]}) {
    if (!activation) continue;
    pipeline.score_activation = read_activation(activation);
    break;
  }
}

void read_model_settings(Json settings, Task task, PipelineConfig& pipeline) {
  const std::string_view expected_type = get_model_type(task);
  if (settings["model_type"].string_or(expected_type) != expected_type)
    settings["model_type"].reject(
        fmt::format("is {}; expected {:?}", settings["model_type"].dump(), expected_type));
  // The reference discards the modules of a directory that was saved as another model type.
  if (pipeline.has_classifier && pipeline.has_modules && !settings["model_type"])
    throw_error<FormatError>(
        "model {} has modules.json, but config_sentence_transformers.json lacks model_type {:?}",
        pipeline.transformer.name(), expected_type);
  if (task == Task::kRerank) read_score_settings(settings, pipeline.model_config.root(), pipeline);
  const Json prompts = settings["prompts"];
  for (const Json prompt : prompts) {
    if (prompt.type() == Json::Type::kString)
      pipeline.saved_prompts[std::string(prompt.key())] = prompt.string();
  }
  if (const Json name = settings["default_prompt_name"]) {
    pipeline.prompts[TextKind::kAny] = prompts[name.string()].string();
  }
  // sentence-transformers defaults both to "", so they never fall back to the default prompt.
  pipeline.prompts[TextKind::kQuery] = prompts["query"].string_or("");
  pipeline.prompts[TextKind::kDocument] = prompts["document"].string_or("");
  pipeline.similarity = settings["similarity_fn_name"].string_or("cosine");
  if (settings["truncate_dim"]) pipeline.truncate_dim = settings["truncate_dim"].unsigned_integer();
}

/// As in `transformers`, a local directory with its own config.json is its adapter's base model.
void read_adapter(const DownloadProgress& on_download, PipelineConfig& pipeline) {
  pipeline.adapter_config = pipeline.transformer.read_optional_json("adapter_config.json");
  if (!pipeline.adapter_config.root()) return;
  encoder::LoraAdapter::check_config(pipeline.adapter_config.root());
  const bool is_local = pipeline.transformer.commit().empty();
  if (is_local && pipeline.model_config.root()) return;
  const Json base = pipeline.adapter_config["base_model_name_or_path"];
  const std::string base_name(base.string());
  if (!is_local && !Repository::is_valid_name(base_name))
    base.reject(
        fmt::format("is {:?}, but a hub adapter's base model must be on the hub", base_name));
  // An explicit revision prevents a hub adapter from selecting a local directory of the same name.
  pipeline.base_model.emplace(base_name, on_download, is_local ? "" : "main");
  pipeline.model_config = JsonDocument::read(pipeline.base_model->require("config.json"));
}

TransformerTask get_transformer_task(const PipelineConfig& pipeline) {
  using enum TransformerTask;
  return pipeline.logit_score      ? kTextGeneration
         : pipeline.has_classifier ? kSequenceClassification
                                   : kFeatureExtraction;
}

std::optional<std::string> read_chat_template(const ModelFiles& files, Json tokenizer_config) {
  constexpr size_t kMaxTemplateSize = size_t{1} << 20;
  if (const auto path = files.find("chat_template.jinja"))
    return read_file(*path, kMaxTemplateSize);
  const Json setting = tokenizer_config["chat_template"];
  return setting ? std::optional(std::string(setting.string())) : std::nullopt;
}

std::optional<std::string> read_chat_template(const PipelineConfig& pipeline) {
  return read_chat_template(pipeline.transformer, pipeline.tokenizer_config.root());
}

/// EmbeddingGemma 2's template only concatenates the prompt and the text.
void check_embedding_template(const PipelineConfig& pipeline) {
  constexpr uint64_t kEmbeddingGemma2TemplateHash = 0x3b2d0f3fe2c4e1b6;
  if (pipeline.model_config["model_type"].string_or("") == "embedding_gemma2" &&
      hash_bytes(read_chat_template(pipeline).value_or("")) == kEmbeddingGemma2TemplateHash)
    return;
  throw_error<FormatError>(
      "model {} has \"message\" in modality_config, but its chat template is not supported; "
      "if the model is EmbeddingGemma 2, pass a revision that has its original template",
      pipeline.transformer.name());
}

/// With modules.json, the reference applies a chat template only if `modality_config` says so.
void read_pair_template(PipelineConfig& pipeline) {
  if (pipeline.has_modules && !pipeline.settings.uses_chat_template()) return;
  const std::string source = read_chat_template(pipeline).value_or("");
  if (source.empty() && !pipeline.has_modules) return;
  // The first revisions of Qwen3-Reranker have the chat model's template, without a query role.
  const bool is_original_qwen3 = !pipeline.has_modules && pipeline.logit_score &&
                                 pipeline.model_config["model_type"].string_or("") == "qwen3" &&
                                 source.find("<tool_call>") != source.npos;
  pipeline.pair_template = is_original_qwen3
                               ? PairTemplate::make_qwen3_template()
                               : PairTemplate(source, fmt::format("the chat template of {}",
                                                                  pipeline.transformer.name()));
}

void read_transformer_settings(PipelineConfig& pipeline) {
  if (pipeline.has_modules)
    pipeline.settings = {pipeline.transformer, get_transformer_task(pipeline)};
  if (const Json versions = pipeline.model_config["configuration_files"])
    versions.reject("is not supported");
  pipeline.model_config = pipeline.settings.apply_config_overrides(pipeline.model_config);
  pipeline.tokenizer_config = pipeline.transformer.read_optional_json("tokenizer_config.json");
  pipeline.adds_special_tokens =
      pipeline.settings.get_call_argument("add_special_tokens").boolean_or(true);
  for (const TextKind kind : kTextKinds) {
    pipeline.max_lengths[kind] = pipeline.settings.get_max_length(
        kind, pipeline.tokenizer_config.root(), pipeline.model_config.root());
  }
}

}  // namespace

PipelineConfig::PipelineConfig(const ModelFiles& files, Task task,
                               const DownloadProgress& on_download)
    : transformer(files) {
  const JsonDocument modules = files.read_optional_json("modules.json");
  has_modules = static_cast<bool>(modules.root());
  if (has_modules) read_modules(files, modules.root(), task, *this);
  model_config = transformer.read_optional_json("config.json");
  if (!has_modules)
    is_static = task == Task::kEmbed && model_config["model_type"].string_or("") == "model2vec";
  if (!is_static) read_adapter(on_download, *this);
  if (!has_modules) infer_pipeline(model_config.root(), task, *this);
  const JsonDocument model_settings =
      has_modules ? files.read_optional_json("config_sentence_transformers.json") : JsonDocument();
  read_model_settings(model_settings.root(), task, *this);
  if (!is_static) read_transformer_settings(*this);
  if (task == Task::kRerank) read_pair_template(*this);
  if (task == Task::kEmbed && settings.uses_chat_template()) check_embedding_template(*this);
}

void PipelineConfig::load_output_layers(size_t pooled_size, bool is_pooled_by_graph,
                                        encoder::OutputConfig& output) const {
  size_t final_size = pooled_size;
  for (const Module& module : output_modules) final_size = module.output_size.value_or(final_size);
  if (is_pooled_by_graph && final_size == pooled_size) return;
  for (const Module& module : output_modules) {
    const size_t size = output.get_layer_output_size(pooled_size);
    if (module.kind == Kind::kDense) load_dense(module.files, size, output);
    if (module.kind == Kind::kLayerNorm) load_layer_norm(module.files, size, output);
    if (module.kind == Kind::kNormalize) output.layers.emplace_back(encoder::NormalizeLayer());
  }
}

bool is_saved_as_cross_encoder(const ModelFiles& files, bool ignores_chat_template) {
  if (files.find("modules.json")) {
    const JsonDocument settings = files.read_optional_json("config_sentence_transformers.json");
    return settings["model_type"].string_or("") == get_model_type(Task::kRerank);
  }
  const JsonDocument config = files.read_optional_json("config.json");
  if (has_sequence_classifier(config.root(),
                              files.read_optional_json("adapter_config.json").root()))
    return true;
  // A causal language model can also be an embedder, but only a reranker applies its chat template.
  return !ignores_chat_template && get_head(config.root()) == Head::kCausalLm &&
         read_chat_template(files, files.read_optional_json("tokenizer_config.json").root());
}

}  // namespace gnomon::embedder
