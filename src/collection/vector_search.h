#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "collection/backend_selector.h"
#include "collection/snapshot.h"
#include "search/hit.h"
#include "search/ivf/ivf_index.h"

namespace gnomon::collection {

/// Vector search over a snapshot's segments. A segment whose file is unusable is built from the
/// database instead. Safe to call from many threads.
class VectorSearcher {
 public:
  VectorSearcher(const VectorFormat& format, Device device, size_t thread_count, double recall);

  /// Returns the hits of each row of `queries`.
  std::vector<std::vector<search::Hit>> search_batch(const ReadContext& context, MatrixView queries,
                                                     size_t k,
                                                     const std::optional<KeySet>& allowed_keys);
  std::vector<search::Hit> search(const ReadContext& context, const Matrix& query, size_t k,
                                  const std::optional<KeySet>& allowed_keys);
  /// Returns the vectors as they are indexed, which under cosine are normalized. The row of a
  /// pending passage is zero.
  Matrix get_vectors(const ReadContext& context, std::span<const RowId> keys);
  /// Returns the segments whose files were found unusable since the last call.
  std::vector<SegmentRecord> take_invalid_segments();

 private:
  using SegmentVisitor = FunctionRef<void(const search::SegmentViews&, const SelectedBackend&)>;

  /// Calls `visit` with the segments, restricted to live passages in `allowed_keys`. Calls it again
  /// if it finds a corrupt file or a full GPU. With a recall target, it first updates `ivf_index_`.
  void visit_segments(const ReadContext& context, const std::optional<KeySet>& allowed_keys,
                      SegmentVisitor visit);
  void visit_backend_segments(const ReadContext& context, const std::optional<KeySet>& allowed_keys,
                              const KeySet& eligible_keys, const SelectedBackend& selected,
                              SegmentVisitor visit);
  CachedVectors load_vectors(const ReadContext& context, const SegmentRecord& record,
                             const SelectedBackend& selected, bool is_file_corrupt);
  search::SegmentViews load_unsaved_vectors(const ReadContext& context,
                                            const search::Backend& backend) const;
  /// Returns at once if another thread is updating the index. Rows that it lacks are still
  /// searched.
  void update_ivf_index(const search::SegmentViews& saved_views);
  std::shared_ptr<const search::ivf::IvfIndex> get_ivf_index();

  VectorFormat format_;
  BackendSelector backend_selector_;
  size_t thread_count_;
  double recall_;
  std::mutex mutex_;
  std::vector<SegmentRecord> invalid_segments_;
  /// Null until a search on the CPU has a recall target. It is never saved, since its centroids
  /// would reveal deleted vectors.
  std::shared_ptr<const search::ivf::IvfIndex> ivf_index_;
  std::mutex ivf_update_mutex_;
};

}  // namespace gnomon::collection
