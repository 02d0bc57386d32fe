#include <fmt/ranges.h>

#include "device_vectors.h"
#include "models.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

using EmbedMethod = Matrix (Embedder::*)(const TextList&, const EmbedOptions&) const;
using OptionalPrefix = std::optional<std::string>;

template <class Embed>
nb::object embed_texts(const Embedder& self, nb::handle input, const Embed& embed) {
  const bool is_single = nb::isinstance<nb::str>(input);
  const Utf8Texts texts(is_single ? nb::make_tuple(input) : input, self.runtime().threads);
  return to_numpy(call_without_gil([&] { return embed(texts); }), is_single);
}

nb::object embed_on_device(const Embedder& self, nb::handle input, TextKind kind,
                           const EmbedOptions& options) {
  const bool is_single = nb::isinstance<nb::str>(input);
  const Utf8Texts texts(is_single ? nb::make_tuple(input) : input, self.runtime().threads);
  return nb::cast(DeviceVectors{
      call_without_gil([&] { return self.embed_on_device(texts, kind, options); }), is_single});
}

template <EmbedMethod kMethod, TextKind kKind>
nb::object embed_with_prompt(const Embedder& self, nb::handle input, const OptionalPrefix& prefix,
                             bool on_device, nb::handle progress) {
  const EmbedOptions options{.prefix = prefix, .on_progress = make_progress_callback(progress)};
  if (on_device) return embed_on_device(self, input, kKind, options);
  return embed_texts(self, input,
                     [&](const Utf8Texts& texts) { return (self.*kMethod)(texts, options); });
}

nb::object embed_input(const Embedder& self, nb::handle input, const OptionalPrefix& prefix,
                       const BatchEncoder* encoder, bool on_device, nb::handle progress) {
  const EmbedOptions options{.prefix = prefix, .on_progress = make_progress_callback(progress)};
  if (on_device && encoder != nullptr)
    throw nb::type_error("on_device=True cannot be combined with encoder");
  if (on_device) return embed_on_device(self, input, TextKind::kAny, options);
  const auto embed_batch = [&](const auto& batch) {
    if (encoder != nullptr)
      throw nb::type_error("encoder must be None if texts is an EncodedBatch or TokenBatch");
    return to_numpy(call_without_gil([&] { return self.embed(batch, options); }), false);
  };
  if (nb::isinstance<EncodedBatch>(input)) return embed_batch(nb::cast<const EncodedBatch&>(input));
  if (nb::isinstance<TokenBatch>(input)) return embed_batch(nb::cast<const TokenBatch&>(input));
  return embed_texts(self, input, [&](const Utf8Texts& texts) {
    return encoder != nullptr ? self.embed(texts, *encoder, options) : self.embed(texts, options);
  });
}

nb::object embed_tokens(const Embedder& self, nb::handle input, const OptionalPrefix& prefix,
                        nb::handle progress) {
  const EmbedOptions options{.prefix = prefix, .on_progress = make_progress_callback(progress)};
  const bool is_single = nb::isinstance<nb::str>(input);
  const Utf8Texts texts(is_single ? nb::make_tuple(input) : input, self.runtime().threads);
  auto [vectors, offsets] =
      call_without_gil([&] { return self.embed_tokens(texts, TextKind::kAny, options); });
  nb::object array = to_numpy(std::move(vectors), false);
  if (is_single) return array;
  nb::list views;
  for (size_t i = 1; i < offsets.size(); ++i) {
    views.append(array[nb::slice(static_cast<Py_ssize_t>(offsets[i - 1]),
                                 static_cast<Py_ssize_t>(offsets[i]))]);
  }
  return views;
}

/// Converts `input`, which must have the given `shape`. Returns an empty vector for None.
std::vector<int32_t> to_per_token_values(std::span<const size_t> shape, nb::handle input,
                                         const char* name) {
  if (input.is_none()) return {};
  Int32Array integers(input, name);
  if (!std::ranges::equal(integers.shape, shape))
    throw_error<InvalidArgument>("{} has shape [{}]; expected [{}], one value for each token", name,
                                 fmt::join(integers.shape, ", "), fmt::join(shape, ", "));
  return std::move(integers.values);
}

nb::object embed_ids(const Embedder& self, nb::handle input, nb::handle mask, nb::handle type_ids,
                     nb::handle progress) {
  auto [ids, shape] = Int32Array(input, "ids");
  if (shape.size() != 1 && shape.size() != 2)
    throw_error<InvalidArgument>("ids has {} axes; expected 1 or 2", shape.size());
  const EncodedBatch batch{shape.size() == 1 ? 1 : shape[0], shape.back(), std::move(ids),
                           to_per_token_values(shape, mask, "attention_mask"),
                           to_per_token_values(shape, type_ids, "type_ids")};
  const EmbedOptions options{.on_progress = make_progress_callback(progress)};
  return to_numpy(call_without_gil([&] { return self.embed(batch, options); }), shape.size() == 1);
}

nb::object pool_states(nb::handle input, nb::handle mask, std::string_view mode, bool normalize) {
  const nb::object array = nb::module_::import_("numpy").attr("asarray")(input);
  std::vector<size_t> shape;
  for (const nb::handle extent : array.attr("shape")) shape.push_back(nb::cast<size_t>(extent));
  if (shape.size() != 2 && shape.size() != 3)
    throw_error<InvalidArgument>(
        "states has {} axes; expected [token_count, hidden_size] or [text_count, token_count, "
        "hidden_size]",
        shape.size());
  const size_t text_count = shape.size() == 3 ? shape[0] : 1;
  const MatrixArgument states(array.attr("reshape")(text_count * shape.end()[-2], shape.back()),
                              "states");
  const auto mask_values =
      to_per_token_values(std::span(shape).first(shape.size() - 1), mask, "attention_mask");
  const PoolOptions options{parse_pooling(mode), normalize};
  return to_numpy(call_without_gil([&] { return pool(states, text_count, mask_values, options); }),
                  shape.size() == 2);
}

}  // namespace

void bind_embedder(nb::module_& module) {
  auto type = bind_model<Embedder>(module, "Embedder",
                                   "Computes sentence embeddings that match sentence-transformers.",
                                   kDefaultModel);
  type.def_prop_ro("dimension", &Embedder::dimension)
      .def_prop_ro("similarity", &Embedder::similarity)
      .def_prop_ro(
          "tokenizer",
          [](const Embedder& self) {
            return set_pickle_owner(nb::find(self), "tokenizer",
                                    nb::cast(self.tokenizer(), nb::rv_policy::copy));
          },
          "The model's tokenizer, or None if it has none.")
      .def("fingerprint", &Embedder::fingerprint, nb::call_guard<nb::gil_scoped_release>(),
           "Returns a hash of the weight files, which it reads in full.")
      .def("tokenizer_fingerprint", &Embedder::tokenizer_fingerprint,
           nb::call_guard<nb::gil_scoped_release>(),
           "Returns a hash of the vocabulary and of the token ids of fixed texts, or an empty "
           "string if there is no tokenizer.")
      .def_prop_ro(
          "commit",
          [](const Embedder& self) {
            const std::string commit = self.commit();
            return commit.empty() ? std::nullopt : std::optional(commit);
          },
          "The hub commit that the model was loaded from, or None for a local model.")
      .def("embed", embed_input, "texts"_a, nb::kw_only(), "prefix"_a = nb::none(),
           "encoder"_a = nb::none(), "on_device"_a = false, "progress"_a = nb::none(),
           "Returns float32 embeddings of shape [text_count, dimension] for an iterable or an "
           "encoded batch, or [dimension] for a single str. `prefix` replaces the model's prompt, "
           "and `progress(done, total)` counts texts.")
      .def("embed_tokens", embed_tokens, "texts"_a, nb::kw_only(), "prefix"_a = nb::none(),
           "progress"_a = nb::none(),
           "Returns the hidden states before pooling: a float32 array of shape [token_count, "
           "hidden_size] for a single str, or a list of such arrays, which share one buffer, for "
           "an iterable. The rows include the special tokens and the prompt, which `prefix` "
           "replaces.")
      .def("embed_ids", embed_ids, "ids"_a, "attention_mask"_a = nb::none(),
           "type_ids"_a = nb::none(), nb::kw_only(), "progress"_a = nb::none(),
           "Embeds token ids of shape [token_count], or a padded batch of shape [text_count, "
           "token_count].");
  const auto define_embed_method = [&](const char* name, auto method, const char* docstring) {
    type.def(name, method, "texts"_a, nb::kw_only(), "prefix"_a = nb::none(), "on_device"_a = false,
             "progress"_a = nb::none(), docstring);
  };
  define_embed_method("embed_query", embed_with_prompt<&Embedder::embed_query, TextKind::kQuery>,
                      "Like `embed`, with `query_prefix` or else the model's query prompt.");
  define_embed_method("embed_document",
                      embed_with_prompt<&Embedder::embed_document, TextKind::kDocument>,
                      "Like `embed`, with `document_prefix` or else the model's document prompt.");
  module.def("pool", pool_states, "states"_a, "attention_mask"_a = nb::none(), nb::kw_only(),
             "mode"_a = "mean", "normalize"_a = true,
             "Pools hidden states of shape [token_count, hidden_size] or [text_count, token_count, "
             "hidden_size] into one vector per text.");
}

}  // namespace gnomon::python
