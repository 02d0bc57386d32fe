// Collection.search.

#include "collection_arguments.h"
#include "column_checks.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

nb::object search_collection(const Collection& self, nb::handle query, int64_t k, nb::handle vector,
                             const std::optional<std::string>& mode, nb::handle where,
                             nb::handle under, nb::handle include, nb::handle exclude,
                             const Reranker* reranker, std::optional<float> mmr,
                             std::optional<int64_t> mmr_candidates,
                             std::optional<int64_t> max_per_document,
                             std::optional<float> min_score) {
  if (query.is_none() && vector.is_none()) throw nb::type_error("search requires query or vector");
  if (query.is_none() && mode == "hybrid") throw InvalidArgument(R"(mode "hybrid" requires query)");
  if (!mmr && mmr_candidates) throw InvalidArgument("mmr_candidates requires mmr");
  DocumentFilter filter = convert_filter(where, under, include, exclude);
  QueryOptions options{.k = to_count(k, "k"),
                       .mode = parse_search_mode(mode.value_or("hybrid")),
                       .where = std::move(filter.where),
                       .under = std::move(filter.under),
                       .max_per_document = to_count(max_per_document, "max_per_document"),
                       .min_score = min_score,
                       .include = std::move(filter.include),
                       .exclude = std::move(filter.exclude)};
  if (reranker != nullptr) options.reranker = *reranker;
  if (mmr) options.diversity = Diversity{*mmr, to_count(mmr_candidates, "mmr_candidates")};

  reject_set(query, "query");
  const bool is_single_text = nb::isinstance<nb::str>(query) || nb::isinstance<nb::bytes>(query);
  const nb::object text_rows = query.is_none()  ? nb::object(nb::tuple())
                               : is_single_text ? nb::object(nb::make_tuple(query))
                                                : nb::borrow(query);
  const Utf8Texts utf8_texts(text_rows, 1, "query");
  const std::span<const std::string_view> texts = utf8_texts;
  const MatrixArgument rows =
      vector.is_none() ? MatrixArgument() : MatrixArgument(vector, "vector");
  const MatrixView vectors = vector.is_none() ? MatrixView() : MatrixView(rows);
  // The library would take an empty argument for an absent one.
  if (!query.is_none() && !vector.is_none() && vectors.rows() != texts.size()) {
    throw_error<InvalidArgument>("vector has {} rows; expected one for each of {} queries",
                                 vectors.rows(), texts.size());
  }
  auto hits = call_without_gil([&] { return self.search_batch(texts, vectors, options); });
  const bool is_batch =
      (!query.is_none() && !is_single_text) || (!vector.is_none() && !rows.is_vector());
  return is_batch ? nb::cast(std::move(hits)) : nb::cast(std::move(hits.at(0)));
}

}  // namespace

void bind_collection_search(nb::class_<Collection>& type) {
  type.def("search", search_collection, "query"_a = nb::none(), "k"_a = 10, nb::kw_only(),
           "vector"_a = nb::none(), "mode"_a = nb::none(), "where"_a = nb::none(),
           "under"_a = nb::none(), "include"_a = nb::none(), "exclude"_a = nb::none(),
           "reranker"_a = nb::none(), "mmr"_a = nb::none(), "mmr_candidates"_a = nb::none(),
           "max_per_document"_a = nb::none(), "min_score"_a = nb::none(),
           "Returns the top `k` passages, or a list of them for each of several queries. `vector` "
           "replaces the query's embedding. `where` filters on metadata, and `under`, `include` "
           "and `exclude` on paths.");
}

}  // namespace gnomon::python
