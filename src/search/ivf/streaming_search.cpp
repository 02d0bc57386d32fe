#include "search/ivf/streaming_search.h"

#include <algorithm>

#include "search/inner_product.h"
#include "search/score.h"
#include "search/top_k.h"

namespace gnomon::search::ivf {

void search_by_streaming(std::span<const SegmentView> views, MatrixView queries, size_t k,
                         float min_score, std::span<std::vector<Hit>> hits,
                         FunctionRef<void()> poll) {
  constexpr size_t kRowsPerRead = 64;
  const size_t dimension = queries.columns();
  std::vector<float> buffer(views.empty() ? 0 : kRowsPerRead * dimension);
  for (const SegmentView& view : views) {
    const Segment& segment = *view.segment;
    const std::span<const RowId> ids = segment.ids();
    const std::vector<uint32_t> view_rows = view.list_rows();
    for (size_t begin = 0; begin < view_rows.size(); begin += kRowsPerRead) {
      poll();
      const std::span rows(&view_rows[begin], std::min(kRowsPerRead, view_rows.size() - begin));
      segment.gather_rows(rows, buffer.data());
      for (size_t query = 0; query < queries.rows(); ++query) {
        std::vector<Hit>& query_hits = hits[query];
        for (size_t i = 0; i < rows.size(); ++i) {
          const float score = round_score(compute_exact_score(
              segment.metric(), &buffer[i * dimension], queries.row(query).data(), dimension));
          if (score >= min_score) query_hits.push_back(Hit::encode(score, ids[rows[i]]));
        }
        if (query_hits.size() / 2 <= k) continue;
        partition_top_k(query_hits, k);
        query_hits.resize(k);
      }
    }
  }
  for (std::vector<Hit>& query_hits : hits) query_hits.resize(sort_top_k(query_hits, k).size());
}

}  // namespace gnomon::search::ivf
