#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "column_checks.h"
#include "gnomon/batch_encoder.h"
#include "gnomon/error.h"
#include "pickling.h"
#include "tokens.h"

namespace gnomon::python {
namespace {

using Vocabulary = std::map<std::string, TokenId>;
using Merges = std::vector<std::pair<std::string, std::string>>;

void init_tokenizer(Tokenizer* self, nb::handle source, std::optional<Merges> merges,
                    const std::optional<std::string>& pattern,
                    const std::optional<Vocabulary>& special_tokens, std::optional<bool> lowercase,
                    int64_t thread_count, const std::optional<std::string>& revision,
                    const nb::kwargs& bpe_options) {
  TokenizerOptions options{.lowercase = lowercase,
                           .pattern = pattern.value_or(""),
                           .threads = to_count(thread_count, "threads"),
                           .on_download = make_download_callback(),
                           .revision = revision.value_or("")};
  if (special_tokens) options.special_tokens.assign(special_tokens->begin(), special_tokens->end());
  Vocabulary vocabulary;
  std::filesystem::path path;
  if (!merges && bpe_options.empty() && nb::try_cast(source, path)) {
    return call_without_gil([&] { new (self) Tokenizer(path.native(), options); });
  }
  if (!merges || !nb::try_cast(source, vocabulary)) {
    throw nb::type_error(
        "source must be a path or hub name with no merges or BPE options, or a dict of tokens to "
        "ids with merges");
  }
  BpeDefinition definition{{vocabulary.begin(), vocabulary.end()}, std::move(*merges)};
  size_t parsed_count = 0;
  const auto parse_option = [&](const char* name, auto& field) {
    parsed_count += bpe_options.contains(name) && nb::try_cast(bpe_options[name], field);
  };
  parse_option("byte_level", definition.byte_level);
  parse_option("unk_token", definition.unk_token);
  parse_option("continuing_subword_prefix", definition.continuing_subword_prefix);
  parse_option("end_of_word_suffix", definition.end_of_word_suffix);
  parse_option("fuse_unk", definition.fuse_unk);
  parse_option("byte_fallback", definition.byte_fallback);
  parse_option("ignore_merges", definition.ignore_merges);
  if (parsed_count < bpe_options.size()) {
    throw nb::type_error(
        nb::str("a BPE option is unknown or has the wrong type in {}").format(bpe_options).c_str());
  }
  call_without_gil([&] { new (self) Tokenizer(definition, options); });
}

/// Maps each UTF-8 byte offset to a Python index: code points for str, bytes for bytes.
std::vector<size_t> compute_python_indices(nb::handle text, std::string_view bytes) {
  const bool is_bytes = nb::isinstance<nb::bytes>(text);
  std::vector<size_t> indices(bytes.size() + 1);
  for (size_t i = 0; i < bytes.size(); ++i) {
    indices[i + 1] = indices[i] + (is_bytes || (bytes[i] & 0xC0) != 0x80 ? 1 : 0);
  }
  return indices;
}

Encoding encode_with_offsets(const Tokenizer& self, nb::handle text, nb::handle pair,
                             const EncodeOptions& options) {
  const Utf8Texts texts(pair.is_none() ? nb::make_tuple(text) : nb::make_tuple(text, pair));
  const std::span<const std::string_view> views = texts;
  const std::string_view first = views[0];
  const auto second = pair.is_none() ? std::nullopt : std::optional(views[1]);
  Encoding encoding = call_without_gil_if_large(first.size() + second.value_or("").size(), [&] {
    return self.encode_with_offsets(first, second, options);
  });
  const std::vector<size_t> indices[2] = {compute_python_indices(text, first),
                                          compute_python_indices(pair, second.value_or(""))};
  for (Offset& offset : encoding.offsets) {
    offset.begin = indices[offset.is_in_pair][offset.begin];
    offset.end = indices[offset.is_in_pair][offset.end];
  }
  return encoding;
}

template <auto kConvert>
nb::object encode_text(const Tokenizer& self, nb::handle text, bool add_special_tokens,
                       std::optional<int64_t> max_length) {
  const Utf8Text bytes(text);
  const EncodeOptions options{add_special_tokens, to_count(max_length, "max_length")};
  return kConvert(
      call_without_gil_if_large(bytes.size(), [&] { return self.encode(bytes, options); }));
}

/// Converts the second text of each pair, whose first texts are `texts`.
Utf8Texts convert_second_texts(nb::handle texts, nb::handle pairs) {
  reject_set(texts, "texts");
  reject_set(pairs, "pairs");
  return Utf8Texts(pairs, 1, "pairs");
}

TokenBatch encode_batch(const Tokenizer& self, nb::handle texts, nb::handle pairs,
                        const EncodeOptions& options) {
  const Utf8Texts first_texts(texts, self.threads());
  if (pairs.is_none())
    return call_without_gil([&] { return self.encode_batch(first_texts, options); });
  const Utf8Texts second_texts = convert_second_texts(texts, pairs);
  return call_without_gil([&] { return self.encode_pairs(first_texts, second_texts, options); });
}

EncodeOptions make_encode_options(bool add_special_tokens, std::optional<int64_t> max_length,
                                  std::string_view truncation, std::string_view truncation_side,
                                  std::string_view token_template) {
  return {add_special_tokens, to_count(max_length, "max_length"), parse_truncation(truncation),
          parse_side(truncation_side), token_template};
}

/// Calls `define` with the keywords that `make_encode_options` takes.
template <class Define>
void call_with_encode_keywords(const Define& define) {
  define(nb::kw_only(), "add_special_tokens"_a = true, "max_length"_a = nb::none(),
         "truncation"_a = "longest_first", "truncation_side"_a = "right", "template"_a = "");
}

template <auto kMethod>
auto call_with_encode_options(const Tokenizer& self, nb::handle first, nb::handle second,
                              bool add_special_tokens, std::optional<int64_t> max_length,
                              std::string_view truncation, std::string_view truncation_side,
                              std::string_view token_template) {
  return kMethod(self, first, second,
                 make_encode_options(add_special_tokens, max_length, truncation, truncation_side,
                                     token_template));
}

/// Calls `encode` without the GIL.
EncodedBatch call_with_text_lists(nb::handle texts, nb::handle pairs, const auto& encode) {
  const Utf8Texts first_texts(texts);
  if (pairs.is_none()) return call_without_gil([&] { return encode(first_texts, std::nullopt); });
  const Utf8Texts second_texts = convert_second_texts(texts, pairs);
  return call_without_gil([&] { return encode(first_texts, TextList(second_texts)); });
}

void bind_batch_encoder(nb::module_& module) {
  const auto init = [](BatchEncoder* self, const Tokenizer& tokenizer, bool add_special_tokens,
                       std::optional<int64_t> max_length, std::string_view truncation,
                       std::string_view truncation_side, std::string_view token_template,
                       std::optional<int64_t> pad_to, int64_t multiple_of,
                       std::string_view padding_side, std::optional<TokenId> pad_id) {
    new (self)
        BatchEncoder(tokenizer,
                     make_encode_options(add_special_tokens, max_length, truncation,
                                         truncation_side, token_template),
                     {to_count(pad_to, "pad_to"), to_count(multiple_of, "pad_to_multiple_of"),
                      parse_side(padding_side), pad_id});
  };
  const auto encode = [](const BatchEncoder& self, nb::handle texts, nb::handle pairs) {
    return call_with_text_lists(texts, pairs,
                                [&](const TextList& first, const std::optional<TextList>& second) {
                                  return self.encode(first, second);
                                });
  };
  const auto encode_with_overflow = [](const BatchEncoder& self, nb::handle texts, nb::handle pairs,
                                       int64_t stride) {
    const size_t shared_count = to_count(stride, "stride");
    return call_with_text_lists(texts, pairs,
                                [&](const TextList& first, const std::optional<TextList>& second) {
                                  return self.encode_with_overflow(first, shared_count, second);
                                });
  };
  nb::class_<BatchEncoder> type(module, "BatchEncoder",
                                "Encodes texts to padded batches with fixed options.",
                                nb::dynamic_attr());
  call_with_encode_keywords([&](const auto&... keywords) {
    define_picklable_init(type, init, "tokenizer"_a, keywords..., "pad_to"_a = nb::none(),
                          "pad_to_multiple_of"_a = 1, "padding_side"_a = "right",
                          "pad_id"_a = nb::none());
  });
  type.def("encode", encode, "texts"_a, "pairs"_a = nb::none(),
           "Encodes texts or text pairs to a padded batch.");
  type.def(
      "encode_with_overflow", encode_with_overflow, "texts"_a, "pairs"_a = nb::none(),
      nb::kw_only(), "stride"_a = 0,
      "Like `encode`, but truncated tokens go to further rows, which overlap by `stride` tokens.");
}

}  // namespace

void bind_tokenizer(nb::module_& module) {
  bind_token_results(module);
  nb::class_<Tokenizer> type(module, "Tokenizer",
                             "Encodes text to token ids and decodes them, matching `tokenizers`.",
                             nb::dynamic_attr());
  define_picklable_init(type, init_tokenizer, "source"_a, "merges"_a = nb::none(), nb::kw_only(),
                        "pattern"_a = nb::none(), "special_tokens"_a = nb::none(),
                        "lowercase"_a = nb::none(), "threads"_a = 0, "revision"_a = nb::none(),
                        "options"_a,
                        "Loads a tokenizer from a file, a model directory or a hub name, or builds "
                        "a BPE tokenizer from a vocabulary and merges.");
  type.def("encode", encode_text<to_python_list>, "text"_a, "add_special_tokens"_a = true,
           nb::kw_only(), "max_length"_a = nb::none(),
           "Returns the token ids of one text, truncated only if `max_length` is given.")
      .def("encode_to_numpy", encode_text<to_int32_numpy>, "text"_a, "add_special_tokens"_a = true,
           nb::kw_only(), "max_length"_a = nb::none(),
           "Like `encode`, but returns an int32 array, which is faster for a long text.")
      .def(
          "count_tokens",
          [](const Tokenizer& self, nb::handle text, bool add_special_tokens) {
            const Utf8Text bytes(text);
            return call_without_gil_if_large(
                bytes.size(), [&] { return self.count_tokens(bytes, {add_special_tokens}); });
          },
          "text"_a, "add_special_tokens"_a = true,
          "Returns the number of ids that `encode` would return.")
      .def("token_to_id", &Tokenizer::token_to_id, "token"_a,
           "Returns the id of `token`, or None if it is not in the vocabulary.")
      .def("id_to_token", &Tokenizer::id_to_token, "id"_a,
           "Returns the token of `id`, or None if it is not in the vocabulary.")
      .def_prop_ro("vocabulary_size", &Tokenizer::vocabulary_size, "The largest token id plus 1.");
  call_with_encode_keywords([&](const auto&... keywords) {
    type.def("encode_with_offsets", call_with_encode_options<encode_with_offsets>, "text"_a,
             "pair"_a = nb::none(), keywords...,
             "Returns the ids, type ids and offsets of one text or pair.");
    type.def("encode_batch", call_with_encode_options<encode_batch>, "texts"_a,
             "pairs"_a = nb::none(), keywords..., "Encodes texts or text pairs in parallel.");
  });
  bind_decoding(module, type);
  bind_batch_encoder(module);
}

}  // namespace gnomon::python
