#include "gnomon/kmeans.h"

#include <algorithm>

#include "core/errors.h"
#include "formats/tensor.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/kmeans/assignment.h"
#include "search/kmeans/training.h"

namespace gnomon {

Clustering kmeans(MatrixView vectors, size_t cluster_count, const KMeansOptions& options) {
  constexpr size_t kMaxRowsPerCluster = 256;
  const size_t row_count = vectors.rows();
  if (vectors.columns() == 0 || vectors.columns() > Index::kMostColumns) {
    throw_error<InvalidArgument>("the vectors have dimension {}; expected 1 to {}",
                                 vectors.columns(), Index::kMostColumns);
  }
  if (cluster_count == 0 || cluster_count > row_count) {
    throw_error<InvalidArgument>("cluster_count is {}; expected 1 to the row count, {}",
                                 cluster_count, row_count);
  }
  if (options.iterations == 0) throw_error<InvalidArgument>("iterations is 0; expected at least 1");
  KMeansOptions resolved_options = options;
  resolved_options.threads = resolve_thread_count(options.threads);
  for (size_t i = 0; i < row_count; ++i) {
    if (!all_finite(vectors.row(i))) search::throw_non_finite("row", i);
  }

  const search::FloatModeGuard float_mode;
  // With few clusters, a larger sample costs little and makes the centroids more accurate.
  const size_t sample_count = kMaxRowsPerCluster * std::max<size_t>(cluster_count, 64);
  Matrix sample;
  if (sample_count < row_count) {
    std::mt19937_64 generator(options.seed);
    sample = Matrix(sample_count, vectors.columns());
    for (size_t i = 0;
         const size_t row : search::sample_indices(row_count, sample_count, generator))
      std::ranges::copy(vectors.row(row), sample.row(i++).begin());
  }
  const MatrixView training_rows = sample_count < row_count ? MatrixView(sample) : vectors;
  const auto standardization = search::Standardization::estimate(training_rows);
  Clustering clustering{
      search::train_centroids(training_rows, standardization, cluster_count, resolved_options),
      std::vector<uint32_t>(row_count)};
  search::CentroidAssigner(clustering.centroids, standardization)
      .assign_rows(vectors, resolved_options.threads, clustering.labels, options.stop);
  return clustering;
}

}  // namespace gnomon
