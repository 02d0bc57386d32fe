#include "tokenizer/pretrained/load_pretrained.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "tokenizer/loaders/json_components.h"
#include "tokenizer/loaders/loaders.h"
#include "tokenizer/pretrained/added_token_files.h"
#include "tokenizer/pretrained/vocabulary_files.h"

namespace gnomon::tokenizer {
namespace {

using TemplateKind = TokenizerClass::TemplateKind;

/// For a tokenizer.json in a directory that names no class, such as one with only an ONNX graph.
constexpr TokenizerClass kUnspecifiedClass = {.name = "", .returns_type_ids = true};

/// These replace a file or a pipeline stage. A class's constructor ignores every key that is
/// neither listed here nor read in this directory.
void reject_unsupported_settings(const TokenizerSettings& settings, Json model_config) {
  for (const char* key : {"fast_tokenizer_files", "init_inputs", "gguf_file", "tokenizer_object",
                          "post_processor", "tokenizer_truncation", "tokenizer_padding"}) {
    const Json value = settings[key];
    if (value && (value.type() != Json::Type::kArray || value.size() > 0))
      value.reject("is not supported");
  }
  // In tokenizer_config.json these are stale paths, which the reference overwrites.
  for (const char* key : {"tokenizer_file", "vocab_file", "merges_file", "tokenizer_type"}) {
    if (settings.overrides[key]) settings.overrides[key].reject("is not supported");
  }
  const std::string_view model_type = model_config["model_type"].string_or("");
  if (settings["fix_mistral_regex"].boolean_or(false) &&
      (model_type.starts_with("mistral") || model_type.starts_with("ministral"))) {
    settings["fix_mistral_regex"].reject("is not supported");
  }
}

void set_post_processor(const ClassContext& context, Json tokenizer_json, Components& components) {
  const auto get_id = [&](std::string_view key) {
    const std::string content = context.tokenizer_class.get_special_token(context.settings, key);
    const auto token = std::ranges::find(components.added_tokens, content, &AddedToken::content);
    if (token == components.added_tokens.end())
      context.settings[key].reject("is null, but the tokenizer's template requires it");
    return token->id;
  };
  // Beside tokenizer.json, the reference discards the saved add_bos_token and add_eos_token.
  const auto get_flag = [&](std::string_view key) {
    return tokenizer_json ? context.settings.overrides[key] : context.settings[key];
  };
  const auto find_optional_id = [&](std::string_view flag, std::string_view key) {
    const bool is_added = get_flag(flag).boolean_or(false) &&
                          !context.tokenizer_class.get_special_token(context.settings, key).empty();
    return is_added ? std::optional(get_id(key)) : std::nullopt;
  };

  TemplateKind kind = context.tokenizer_class.template_kind;
  if (kind == TemplateKind::kSerialized || kind == TemplateKind::kSerializedOrBert) {
    if (get_flag("add_bos_token") || get_flag("add_eos_token")) {
      kind = TemplateKind::kBosEos;
    } else if (kind == TemplateKind::kSerializedOrBert && !tokenizer_json["post_processor"]) {
      kind = TemplateKind::kBert;
    }
  }
  switch (kind) {
    case TemplateKind::kSerialized:
    case TemplateKind::kSerializedOrBert:
      break;
    case TemplateKind::kBosEos:
      components.post_processor =
          TemplateProcessing::make_bos_eos(find_optional_id("add_bos_token", "bos_token"),
                                           find_optional_id("add_eos_token", "eos_token"));
      break;
    case TemplateKind::kBert:
      components.post_processor =
          TemplateProcessing::make_bert(get_id("cls_token"), get_id("sep_token"));
      break;
    case TemplateKind::kRoberta:
      components.post_processor =
          TemplateProcessing::make_roberta(get_id("cls_token"), get_id("sep_token"));
      components.offset_trimmers.clear();
      if (context.settings["trim_offsets"].boolean_or(true))
        components.offset_trimmers.push_back(
            {context.settings["add_prefix_space"].boolean_or(false)});
      break;
    case TemplateKind::kRobertaBosEos:
      components.post_processor =
          TemplateProcessing::make_roberta(get_id("bos_token"), get_id("eos_token"));
      break;
    case TemplateKind::kT5:
      components.post_processor =
          TemplateProcessing::make_bos_eos(std::nullopt, get_id("eos_token"));
      components.post_processor.clear_type_ids();
      break;
  }
}

bool contains_string(Json list, std::string_view value) {
  for (const Json element : list) {
    if (element.string() == value) return true;
  }
  return false;
}

/// A model that receives no `token_type_ids` uses type 0 for every token.
void apply_model_input_names(const ClassContext& context, std::optional<bool> returns_type_ids,
                             Components& components) {
  const Json names = context.settings["model_input_names"];
  if (names && !contains_string(names, "attention_mask"))
    names.reject("lacks \"attention_mask\", so the reference's output depends on padding");
  if (!returns_type_ids.value_or(names ? contains_string(names, "token_type_ids")
                                       : context.tokenizer_class.returns_type_ids)) {
    components.post_processor.clear_type_ids();
  }
}

bool has_lowercase_normalizer(Json normalizer) {
  for (const Json child : normalizer["normalizers"]) {
    if (child["type"].string() == "Lowercase") return true;
  }
  return normalizer["type"].string_or("") == "Lowercase";
}

std::optional<Components> load_class(const TokenizerClass& tokenizer_class, const ModelFiles& files,
                                     Json tokenizer_json, const PretrainedOptions& options) {
  // `added_tokens_decoder` supersedes special_tokens_map.json and added_tokens.json.
  const JsonDocument special_tokens_map = options.tokenizer_config.contains("added_tokens_decoder")
                                              ? JsonDocument()
                                              : files.read_optional_json("special_tokens_map.json");
  const TokenizerSettings settings{options.overrides, special_tokens_map.root(),
                                   options.tokenizer_config};
  reject_unsupported_settings(settings, options.model_config);

  Components components;
  std::optional<VocabularyData> data;
  if (tokenizer_class.build_pipeline != nullptr) {
    data = read_class_vocabulary(tokenizer_class, settings, files, tokenizer_json, components);
  } else if (tokenizer_json) {
    components = read_tokenizer_json(tokenizer_json);
    data.emplace();
  }
  if (!data) return std::nullopt;
  const ClassContext context{tokenizer_class, settings, *data};
  if (tokenizer_class.build_pipeline != nullptr) {
    if (tokenizer_json["decoder"])
      components.decoder = json::read_decoder(tokenizer_json["decoder"]);
    json::read_post_processor(tokenizer_json["post_processor"], components);
    tokenizer_class.build_pipeline(context, components);
  }
  register_added_tokens(context, files, tokenizer_json, components);
  set_post_processor(context, tokenizer_json, components);
  apply_model_input_names(context, options.returns_type_ids, components);
  std::string pad_token = tokenizer_class.get_special_token(settings, "pad_token");
  if (!pad_token.empty()) components.pad_token = std::move(pad_token);
  return components;
}

/// Whether the template has a token that the model's embedding table lacks. The reference then
/// fails on every text.
bool exceeds_embedding_table(const Components& components, Json model_config) {
  const size_t row_count = model_config["vocab_size"].unsigned_integer_or(SIZE_MAX);
  return std::ranges::any_of(components.post_processor.single.pieces,
                             [&](const Template::Piece& piece) {
                               return piece.kind == Template::Kind::kSpecialToken &&
                                      std::cmp_greater_equal(piece.id, row_count);
                             });
}

/// Reads a file for which the reference has no result as `Tokenizer` reads it, and rejects one that
/// `tokenizer_class` would convert differently.
std::optional<Components> load_standalone_file(const TokenizerClass* tokenizer_class,
                                               const ModelFiles& files,
                                               const PretrainedOptions& options) {
  const auto path = find_tokenizer_file(files);
  if (!path) return std::nullopt;
  const bool is_undeclared_wordpiece =
      path->filename() == "vocab.txt" && !options.tokenizer_config["tokenizer_class"];
  if (tokenizer_class != nullptr && !is_undeclared_wordpiece) {
    throw_error<FormatError>(
        "{} is not supported for tokenizer_class {}; add the model's tokenizer.json, or pass "
        "`tokenizer` to use the file as is",
        path->native(), tokenizer_class->name);
  }
  return load_if_present(files, {});
}

}  // namespace

Side read_direction(Json parameters) {
  return parameters["direction"].string_or("Right") == "Left" ? Side::kLeft : Side::kRight;
}

std::optional<PretrainedTokenizer> load_pretrained(const ModelFiles& files,
                                                   const PretrainedOptions& options) {
  const TokenizerClass* tokenizer_class =
      select_tokenizer_class(options.tokenizer_config, options.model_config);
  const JsonDocument document = files.read_optional_json("tokenizer.json");
  if (tokenizer_class == nullptr && document.root()) tokenizer_class = &kUnspecifiedClass;
  std::optional<Components> components;
  if (tokenizer_class != nullptr)
    components = load_class(*tokenizer_class, files, document.root(), options);
  if (components && document.root() && !options.tokenizer_config["tokenizer_class"] &&
      exceeds_embedding_table(*components, options.model_config)) {
    tokenizer_class = &kUnspecifiedClass;
    components = load_class(*tokenizer_class, files, document.root(), options);
  }
  if (!components) components = load_standalone_file(tokenizer_class, files, options);
  if (!components) return std::nullopt;

  const bool is_rebuilt = tokenizer_class != nullptr && tokenizer_class->build_pipeline != nullptr;
  if (options.lowercases && (is_rebuilt || !has_lowercase_normalizer(document["normalizer"])))
    components->normalizers.insert(components->normalizers.begin(), make_lowercase());
  return PretrainedTokenizer{std::move(*components), read_direction(document["truncation"]),
                             read_direction(document["padding"])};
}

}  // namespace gnomon::tokenizer
