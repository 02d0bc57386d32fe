#include "gnomon/reranker.h"

#include "column_checks.h"
#include "models.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

template <auto kMethod>
auto call_reranker(const Reranker& self, nb::handle query, nb::handle input,
                   const std::optional<std::string>& prefix, nb::handle progress) {
  const Utf8Text text(query);
  const Utf8Texts texts(input);
  const EmbedOptions options{.prefix = prefix, .on_progress = make_progress_callback(progress)};
  return call_without_gil([&] { return (self.*kMethod)(text, texts, options); });
}

nb::object to_score_array(std::vector<float> scores) {
  const size_t score_count = scores.size();
  return to_numpy(Matrix(std::move(scores), 1, score_count), true);
}

nb::object score_texts(const Reranker& self, nb::handle query, nb::handle texts,
                       const std::optional<std::string>& prefix, nb::handle progress) {
  return to_score_array(call_reranker<&Reranker::score>(self, query, texts, prefix, progress));
}

bool is_str_or_bytes(nb::handle value) {
  return nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value);
}

/// Returns the elements of `pairs` in the order query 0, text 0, query 1, text 1, and so on.
nb::list flatten_pairs(nb::handle pairs) {
  if (is_str_or_bytes(pairs))
    throw nb::type_error("pairs must be an iterable of (query, text), not a single str or bytes");
  if (is_table(pairs))
    throw nb::type_error("pairs is a table; pass zip(query_column, text_column)");
  nb::list elements;
  for (size_t index = 0; const nb::handle pair : nb::tuple(pairs)) {
    // A str, set or mapping of length 2 would also unpack, but not into a query and a text.
    if (is_str_or_bytes(pair) || PySequence_Check(pair.ptr()) == 0 || nb::hasattr(pair, "keys")) {
      throw nb::type_error(nb::str("pairs[{}] has type {}; expected a (query, text) sequence")
                               .format(index, nb::inst_name(pair))
                               .c_str());
    }
    const nb::tuple pair_elements(pair);
    if (pair_elements.size() != 2) {
      throw_error<InvalidArgument>("pairs[{}] has length {}; expected 2: (query, text)", index,
                                   pair_elements.size());
    }
    for (const nb::handle element : pair_elements) {
      if (!is_str_or_bytes(element)) {
        reject_null(element, fmt::format("pairs[{}]", index), elements.size() % 2);
        throw nb::type_error(nb::str("pairs[{}] has an element of type {}; expected str or bytes")
                                 .format(index, nb::inst_name(element))
                                 .c_str());
      }
      elements.append(element);
    }
    ++index;
  }
  return elements;
}

nb::object score_pairs(const Reranker& self, nb::handle input,
                       const std::optional<std::string>& prefix, nb::handle progress) {
  const Utf8Texts utf8_texts(flatten_pairs(input));
  const std::span<const std::string_view> texts = utf8_texts;
  std::vector<std::pair<std::string_view, std::string_view>> pairs(texts.size() / 2);
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = {texts[2 * i], texts[2 * i + 1]};
  const EmbedOptions options{.prefix = prefix, .on_progress = make_progress_callback(progress)};
  return to_score_array(call_without_gil([&] { return self.score_pairs(pairs, options); }));
}

nb::list rank_texts(const Reranker& self, nb::handle query, nb::handle texts,
                    std::optional<int64_t> k, const std::optional<std::string>& prefix,
                    nb::handle progress) {
  const size_t max_result_count = to_count(k, "k").value_or(SIZE_MAX);
  nb::list results;
  for (const auto [index, score, logit] :
       call_reranker<&Reranker::rank>(self, query, texts, prefix, progress)) {
    if (results.size() < max_result_count) results.append(nb::make_tuple(index, score));
  }
  return results;
}

}  // namespace

void bind_reranker(nb::module_& module) {
  bind_model<Reranker>(module, "Reranker", "Scores a query against texts with a cross-encoder.",
                       kDefaultReranker)
      .def("score", score_texts, "query"_a, "texts"_a, nb::kw_only(), "prefix"_a = nb::none(),
           "progress"_a = nb::none(), "Returns one float32 score per text, in input order.")
      .def("score_pairs", score_pairs, "pairs"_a, nb::kw_only(), "prefix"_a = nb::none(),
           "progress"_a = nb::none(),
           "Returns one float32 score per (query, text) pair, in input order.")
      .def("rank", rank_texts, "query"_a, "texts"_a, "k"_a = nb::none(), nb::kw_only(),
           "prefix"_a = nb::none(), "progress"_a = nb::none(),
           "Returns (index, score) for the top `k` texts, best first.");
}

}  // namespace gnomon::python
