#include "gnomon/kmeans.h"

#include <array>

#include "convert.h"

namespace gnomon::python {
namespace {

nb::tuple run_kmeans(nb::handle vectors, int64_t cluster_count, int64_t iteration_count,
                     int64_t seed, int64_t thread_count) {
  const MatrixArgument rows(vectors, "vectors");
  const size_t count = to_count(cluster_count, "cluster_count");
  const KMeansOptions options{to_count(iteration_count, "iterations"), to_count(seed, "seed"),
                              to_count(thread_count, "threads")};
  Clustering clustering = call_without_gil([&] { return kmeans(rows, count, options); });
  const auto labels =
      std::make_shared<std::vector<int64_t>>(clustering.labels.begin(), clustering.labels.end());
  return nb::make_tuple(to_numpy(std::move(clustering.centroids), false),
                        wrap_as_numpy(labels, labels->data(), std::array{labels->size()}));
}

}  // namespace

void bind_kmeans(nb::module_& module) {
  module.def("kmeans", run_kmeans, "vectors"_a, "cluster_count"_a, nb::kw_only(),
             "iterations"_a = KMeansOptions().iterations, "seed"_a = 0, "threads"_a = 0,
             "Clusters rows by Euclidean distance. Returns the centroids, and the index of each "
             "row's nearest centroid.");
}

}  // namespace gnomon::python
