#include "encoder/architectures/architecture.h"

#include <fmt/ranges.h>

#include <ranges>

#include "core/enum_names.h"

namespace gnomon::encoder {
namespace {

constexpr EnumNames<const Architecture& (*)(), 13> kArchitectures = {
    {{"bert", get_bert_architecture},
     {"roberta", get_roberta_architecture},
     {"xlm-roberta", get_roberta_architecture},
     {"distilbert", get_distilbert_architecture},
     {"mpnet", get_mpnet_architecture},
     {"modernbert", get_modernbert_architecture},
     {"qwen3", get_qwen3_architecture},
     {"gemma3_text", get_gemma3_architecture},
     {"embedding_gemma2", get_embedding_gemma2_architecture},
     {"embedding_gemma2_text", get_embedding_gemma2_architecture},
     {"nomic_bert", get_nomic_bert_architecture},
     {"gte", get_gte_architecture},
     {"new", get_gte_architecture}}};

}  // namespace

const Architecture* find_architecture(Json config) {
  for (const auto& [model_type, get_instance] : kArchitectures) {
    if (model_type == config["model_type"].string_or("")) return &get_instance();
  }
  return nullptr;
}

const Architecture& get_architecture(Json config) {
  if (const Architecture* architecture = find_architecture(config)) return *architecture;
  config["model_type"].reject(fmt::format("{:?} is not supported; expected one of: {}",
                                          config["model_type"].string_or(""),
                                          fmt::join(std::views::keys(kArchitectures), ", ")));
}

std::optional<std::string> get_unsupported_reason(Json config) try {
  const Architecture& architecture = get_architecture(config);
  for (const char* key : {"num_experts", "num_local_experts", "moe_every_n_layers"}) {
    if (config[key].unsigned_integer_or(0) > 0)
      config[key].reject("makes this a mixture of experts, which is not supported");
  }
  architecture.check_config(config);
  if (config["quantization_config"]) config["quantization_config"].reject("is not supported");
  if (config["auto_map"]["AutoModel"] && !architecture.accepts_auto_map())
    config["auto_map"].reject("names the model's own Python code, which is not supported");
  return std::nullopt;
} catch (const FormatError& error) {
  return error.what();
}

}  // namespace gnomon::encoder
