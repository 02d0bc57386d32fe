#include "tokenizer/loaders/json_components.h"

namespace gnomon::tokenizer::json {

DecoderSteps read_decoder(Json node) {
  const std::string_view type = node["type"].string();
  if (type == "ByteLevel") return decoders::make_byte_level();
  if (type == "ByteFallback") return {{DecoderStep::Kind::kByteFallback}};
  if (type == "Fuse") return {{DecoderStep::Kind::kFuse}};
  if (type == "BPEDecoder") return decoders::make_bpe(node["suffix"].string());
  if (type == "WordPiece")
    return decoders::make_wordpiece(node["prefix"].string(), node["cleanup"].boolean());
  if (type == "Replace")
    return decoders::make_replace(read_pattern(node["pattern"]), node["content"].string());
  if (type == "Metaspace") {
    return decoders::make_metaspace(read_character(node["replacement"]),
                                    node["prepend_scheme"].string_or("always") != "never");
  }
  if (type == "CTC") {
    return decoders::make_ctc(node["pad_token"].string(), node["word_delimiter_token"].string(),
                              node["cleanup"].boolean());
  }
  if (type == "Strip") {
    return decoders::make_strip(read_character(node["content"]), node["start"].unsigned_integer(),
                                node["stop"].unsigned_integer());
  }
  if (type != "Sequence") reject_type(node);
  DecoderSteps steps;
  for (const Json child : node["decoders"]) {
    for (DecoderStep& step : read_decoder(child)) steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace gnomon::tokenizer::json
