#include "core/errors.h"
#include "tokenizer/loaders/json_components.h"

namespace gnomon::tokenizer::json {
namespace {

using enum Template::Kind;

Template read_template(Json items, Json special_tokens) {
  Template result;
  for (const Json item : items) {
    const Json piece = item["Sequence"] ? item["Sequence"] : item["SpecialToken"];
    const std::string_view name = piece["id"].string();
    const int32_t type_id = read_id(piece["type_id"]);
    if (item["Sequence"]) {
      result.pieces.push_back({name == "A" ? kSequenceA : kSequenceB, type_id});
      continue;
    }
    if (!special_tokens[name]) special_tokens.reject(fmt::format("lacks {:?}", name));
    for (const Json id : special_tokens[name]["ids"])
      result.pieces.push_back({kSpecialToken, type_id, read_id(id)});
  }
  return result;
}

}  // namespace

void read_post_processor(Json node, Components& components) {
  if (!node) return;
  const std::string_view type = node["type"].string();
  if (type == "Sequence") {
    for (const Json child : node["processors"]) read_post_processor(child, components);
    return;
  }
  if (type == "ByteLevel" || type == "RobertaProcessing") {
    if (node["trim_offsets"].boolean())
      components.offset_trimmers.push_back({node["add_prefix_space"].boolean()});
    if (type == "ByteLevel") return;
  }
  if (components.post_processor.pair.count_pieces(kSpecialToken) > 0)
    node.reject("with more than one template is not supported");
  if (type == "TemplateProcessing") {
    components.post_processor = {read_template(node["single"], node["special_tokens"]),
                                 read_template(node["pair"], node["special_tokens"])};
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    const auto make_post_processor =
        type == "BertProcessing" ? TemplateProcessing::make_bert : TemplateProcessing::make_roberta;
    components.post_processor =
        make_post_processor(read_id(node["cls"].at(1)), read_id(node["sep"].at(1)));
  } else {
    reject_type(node);
  }
}

}  // namespace gnomon::tokenizer::json
