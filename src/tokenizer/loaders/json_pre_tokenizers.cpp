#include "core/enum_names.h"
#include "tokenizer/loaders/json_components.h"
#include "tokenizer/loaders/pre_tokenizer_steps.h"

namespace gnomon::tokenizer::json {
namespace {

using enum SplitDelimiterBehavior;

SplitDelimiterBehavior read_behavior(std::string_view name) {
  constexpr EnumNames<SplitDelimiterBehavior, 5> kNames = {
      {{"Removed", kRemoved},
       {"Isolated", kIsolated},
       {"MergedWithPrevious", kMergedWithPrevious},
       {"MergedWithNext", kMergedWithNext},
       {"Contiguous", kContiguous}}};
  return parse_enum<FormatError>(kNames, "pre_tokenizer behavior", name);
}

std::shared_ptr<const PreTokenizer> read_single_pre_tokenizer(Json node) {
  const std::string_view type = node["type"].string();
  if (type == "BertPreTokenizer") return make_bert_pre_tokenizer();
  if (type == "WhitespaceSplit") return make_whitespace_split_pre_tokenizer();
  if (type == "Whitespace") return make_whitespace_pre_tokenizer();
  if (type == "UnicodeScripts") return make_unicode_scripts_pre_tokenizer();
  if (type == "FixedLength") {
    if (node["length"].unsigned_integer_or(5) == 0)
      node["length"].reject("is 0; expected at least 1");
    return make_fixed_length_pre_tokenizer(node["length"].unsigned_integer_or(5));
  }
  if (type == "CharDelimiterSplit") {
    return make_split_pre_tokenizer(make_literal(read_character(node["delimiter"])), kRemoved);
  }
  if (type == "Punctuation") {
    return make_split_pre_tokenizer(make_character_class(unicode::kPunctuation),
                                    read_behavior(node["behavior"].string_or("Isolated")));
  }
  if (type == "Digits") {
    return make_split_pre_tokenizer(make_character_class(unicode::kDigit),
                                    node["individual_digits"].boolean() ? kIsolated : kContiguous);
  }
  if (type != "Split") reject_type(node);
  const SplitDelimiterBehavior behavior = read_behavior(node["behavior"].string());
  const bool invert = node["invert"].boolean();
  const Json regex = node["pattern"]["Regex"];
  return regex
             ? make_regex_pre_tokenizer(regex.string(), RegexDialect::kOniguruma, behavior, invert)
             : make_split_pre_tokenizer(read_pattern(node["pattern"]), behavior, invert);
}

void read_metaspace(Json node, Components& components) {
  constexpr EnumNames<PrependScheme, 3> kSchemes = {{{"always", PrependScheme::kAlways},
                                                     {"first", PrependScheme::kFirst},
                                                     {"never", PrependScheme::kNever}}};
  const auto scheme = parse_enum<FormatError>(kSchemes, "Metaspace's prepend_scheme",
                                              node["prepend_scheme"].string_or("always"));
  if (!node["add_prefix_space"].boolean_or(true) && scheme != PrependScheme::kNever) {
    node["add_prefix_space"].reject("is false, which contradicts Metaspace's prepend_scheme");
  }
  add_metaspace(read_character(node["replacement"]), scheme, node["split"].boolean_or(true),
                components);
}

void flatten_pre_tokenizers(Json node, std::vector<Json>& nodes) {
  if (!node) return;
  if (node["type"].string() != "Sequence") return nodes.push_back(node);
  for (const Json child : node["pretokenizers"]) flatten_pre_tokenizers(child, nodes);
}

}  // namespace

void read_pre_tokenizer(Json root, bool is_byte_level_model, Components& components) {
  std::vector<Json> nodes;
  flatten_pre_tokenizers(root, nodes);
  // A safe split would change the input of later steps, so only the last step may query the model
  // for one.
  const auto model = std::exchange(components.model, nullptr);
  for (const Json& node : nodes) {
    const bool is_last = &node == &nodes.back();
    if (is_last) components.model = model;
    const std::string_view type = node["type"].string();
    if (type == "Metaspace") {
      read_metaspace(node, components);
    } else if (type == "ByteLevel") {
      if (node["add_prefix_space"].boolean())
        components.pre_tokenizer_steps.push_back({.normalizer = make_prepend({" ", {" "}})});
      if (node["use_regex"].boolean_or(true)) {
        components.pre_tokenizer_steps.push_back(
            {.pre_tokenizer = make_builtin_pattern_pre_tokenizer(BuiltinPattern::Family::kGpt2)});
      }
      if (!is_last || !is_byte_level_model)
        components.pre_tokenizer_steps.push_back({.normalizer = make_byte_level_normalizer()});
    } else {
      components.pre_tokenizer_steps.push_back({.pre_tokenizer = read_single_pre_tokenizer(node)});
    }
  }
  components.model = model;
  if (nodes.empty()) add_safe_split_step(components);
}

}  // namespace gnomon::tokenizer::json
