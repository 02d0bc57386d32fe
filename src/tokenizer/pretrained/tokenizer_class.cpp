#include "tokenizer/pretrained/tokenizer_class.h"

#include <algorithm>
#include <ranges>

#include "core/errors.h"
#include "tokenizer/loaders/loaders.h"
#include "tokenizer/pretrained/class_pipelines.h"

namespace gnomon::tokenizer {
namespace {

using enum TokenizerClass::TemplateKind;
using SpecialTokens = decltype(TokenizerClass::special_tokens);

constexpr std::string_view kGenericClass = "TokenizersBackend";
constexpr std::string_view kEndOfText = "<|endoftext|>";
constexpr SpecialTokens kBertTokens = {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
constexpr SpecialTokens kRobertaTokens = {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};

std::vector<std::string> list_camembert_tokens(const TokenizerSettings& /*settings*/) {
  return {"<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"};
}

std::vector<std::string> list_t5_sentinels(const TokenizerSettings& settings) {
  constexpr size_t kMaxSentinelCount = 1 << 16;
  const Json extra_ids = settings["extra_ids"];
  std::vector<std::string> tokens(extra_ids ? extra_ids.unsigned_integer(kMaxSentinelCount) : 100);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = fmt::format("<extra_id_{}>", i);
  return tokens;
}

constexpr std::array kClasses = {
    TokenizerClass{kGenericClass},
    TokenizerClass{"BertTokenizer", "WordPiece", build_bert_pipeline, kBertTokens, kBert, true},
    TokenizerClass{"DistilBertTokenizer", "WordPiece", build_bert_pipeline, kBertTokens, kBert},
    TokenizerClass{.name = "MPNetTokenizer",
                   .model_type = "WordPiece",
                   .build_pipeline = build_bert_pipeline,
                   .special_tokens = {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"},
                   .template_kind = kRoberta,
                   .mask_strips_left = true},
    TokenizerClass{"RobertaTokenizer", "BPE", build_gpt2_pipeline, kRobertaTokens, kRoberta},
    TokenizerClass{
        "GPT2Tokenizer", "BPE", build_gpt2_pipeline, {kEndOfText, kEndOfText, kEndOfText}},
    TokenizerClass{"GPTNeoXTokenizer",
                   "BPE",
                   build_gpt_neox_pipeline,
                   {kEndOfText, kEndOfText, kEndOfText, "", "<|padding|>"},
                   kBosEos},
    TokenizerClass{.name = "Qwen2Tokenizer",
                   .model_type = "BPE",
                   .build_pipeline = build_qwen2_pipeline,
                   .special_tokens = {"", kEndOfText, kEndOfText, "", kEndOfText},
                   .resets_special_tokens = true},
    TokenizerClass{"LlamaTokenizer", "BPE", build_llama_pipeline, {"<s>", "</s>", "<unk>"}},
    TokenizerClass{"GemmaTokenizer",
                   "BPE",
                   build_gemma_pipeline,
                   {"<bos>", "<eos>", "<unk>", "", "<pad>", "", "<mask>"}},
    TokenizerClass{.name = "XLMRobertaTokenizer",
                   .model_type = "Unigram",
                   .build_pipeline = build_xlm_roberta_pipeline,
                   .special_tokens = kRobertaTokens,
                   .template_kind = kRobertaBosEos,
                   .piece_layout = TokenizerClass::PieceLayout::kXlmRoberta},
    TokenizerClass{.name = "CamembertTokenizer",
                   .model_type = "Unigram",
                   .build_pipeline = build_camembert_pipeline,
                   .special_tokens = kRobertaTokens,
                   .template_kind = kRobertaBosEos,
                   .mask_strips_left = true,
                   .piece_layout = TokenizerClass::PieceLayout::kCamembert,
                   .list_additional_tokens = list_camembert_tokens},
    TokenizerClass{.name = "T5Tokenizer",
                   .model_type = "Unigram",
                   .build_pipeline = build_t5_pipeline,
                   .special_tokens = {"", "</s>", "<unk>", "", "<pad>"},
                   .template_kind = kT5,
                   .list_additional_tokens = list_t5_sentinels},
    TokenizerClass{"AlbertTokenizer",
                   "Unigram",
                   build_albert_pipeline,
                   {"[CLS]", "[SEP]", "<unk>", "[SEP]", "<pad>", "[CLS]", "[MASK]"},
                   kSerializedOrBert},
    TokenizerClass{"DebertaV2Tokenizer",
                   "Unigram",
                   build_deberta_v2_pipeline,
                   {"[CLS]", "[SEP]", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"},
                   kBert,
                   true},
};

/// A class name, and the space-separated names that select it.
using ClassKeys = std::pair<std::string_view, std::string_view>;

constexpr ClassKeys kClassAliases[] = {
    {kGenericClass, "PreTrainedTokenizer PythonBackend BloomTokenizer"},
    {"BertTokenizer",
     "ConvBertTokenizer DPRContextEncoderTokenizer DPRQuestionEncoderTokenizer ElectraTokenizer "
     "LayoutLMTokenizer MobileBertTokenizer SqueezeBertTokenizer"},
    {"RobertaTokenizer", "BartTokenizer LongformerTokenizer"}};

/// Model types whose class applies regardless of `tokenizer_class`.
constexpr ClassKeys kForcedClasses[] = {
    {kGenericClass,
     "camembertv2-base glm glm4 gpt_bigcode granite ministral ministral3 mistral mistral3 mixtral "
     "modernbert modernbert-decoder nemotron nystromformer olmo2 olmo3 phi3 stablelm umt5 "
     "xlm-roberta-xl"},
    {"Qwen2Tokenizer", "qwen2"}};

/// Model types whose class applies if there is no `tokenizer_class`. Other model types use
/// kGenericClass.
constexpr ClassKeys kDefaultClasses[] = {
    {"BertTokenizer",
     "bert convbert distilbert dpr electra ernie layoutlm megatron-bert mobilebert nezha "
     "nomic_bert squeezebert"},
    {"MPNetTokenizer", "mpnet"},
    {"RobertaTokenizer", "bart data2vec-text ibert longformer mra roberta roberta-prelayernorm"},
    {"GPT2Tokenizer", "codegen gpt2 gpt_neo gptj opt phi starcoder2"},
    {"GPTNeoXTokenizer", "gpt_neox mamba mamba2 mpt olmo"},
    {"Qwen2Tokenizer", "qwen2_moe qwen3 qwen3_moe"},
    {"GemmaTokenizer", "gemma gemma2 gemma3 gemma3_text t5gemma"},
    {"XLMRobertaTokenizer", "gte jina_embeddings_v3 xlm-roberta xmod"},
    {"CamembertTokenizer", "camembert"},
    {"T5Tokenizer", "mt5 t5"},
    {"AlbertTokenizer", "albert yoso"},
    {"DebertaV2Tokenizer", "deberta-v2"}};

/// Text model types whose default class is not in kClasses.
constexpr std::string_view kUnsupportedModelTypes =
    "bert-generation bert-japanese bertweet big_bird biogpt canine clip cohere cohere2 deberta esm "
    "flaubert fnet funnel herbert led luke m2m_100 marian mbart openai-gpt pegasus phobert rembert "
    "roc_bert roformer siglip splinter xglm xlm xlnet";

bool contains_word(std::string_view words, std::string_view word) {
  return std::ranges::any_of(std::views::split(words, ' '),
                             [&](auto candidate) { return std::ranges::equal(candidate, word); });
}

std::optional<std::string_view> find_class_name(std::span<const ClassKeys> table,
                                                std::string_view key) {
  for (const auto& [class_name, keys] : table) {
    if (contains_word(keys, key)) return class_name;
  }
  return std::nullopt;
}

const TokenizerClass* find_class(std::string_view name) {
  if (name.ends_with("Fast")) name.remove_suffix(4);
  const auto match = std::ranges::find(
      kClasses, find_class_name(kClassAliases, name).value_or(name), &TokenizerClass::name);
  return match == kClasses.end() ? nullptr : &*match;
}

[[noreturn]] void reject_class(Json selector) {
  selector.reject(fmt::format(
      "{:?} selects an unsupported tokenizer class; pass `tokenizer` to use a tokenizer file as is",
      selector.string()));
}

}  // namespace

std::string TokenizerClass::get_special_token(const TokenizerSettings& settings,
                                              std::string_view key) const {
  if (settings.contains(key)) return settings[key] ? read_added_token(settings[key]).content : "";
  return std::string(
      special_tokens[std::ranges::find(kSpecialTokenKeys, key) - kSpecialTokenKeys.begin()]);
}

const TokenizerClass* select_tokenizer_class(Json tokenizer_config, Json model_config) {
  const Json declared_class = tokenizer_config["tokenizer_class"]
                                  ? tokenizer_config["tokenizer_class"]
                                  : model_config["tokenizer_class"];
  const Json model_type = model_config["model_type"];
  for (const Json selector : {model_type, model_config["model_name"]}) {
    if (selector.type() != Json::Type::kString) continue;
    if (const auto name = find_class_name(kForcedClasses, selector.string()))
      return find_class(*name);
  }
  if (declared_class) {
    if (const TokenizerClass* match = find_class(declared_class.string())) return match;
    reject_class(declared_class);
  }
  if (!model_type) return nullptr;
  if (contains_word(kUnsupportedModelTypes, model_type.string())) reject_class(model_type);
  return find_class(find_class_name(kDefaultClasses, model_type.string()).value_or(kGenericClass));
}

}  // namespace gnomon::tokenizer
