#pragma once

#include <vector>

#include "gnomon/index.h"
#include "gnomon/passages.h"

namespace gnomon::collection {

/// The top `k` of a stream of passages by vector score. They are embedded in batches that span
/// files, so memory does not grow with the input. Equal scores keep the input order.
class TopPassages {
 public:
  /// `total_size` is the size of all files in bytes, for `options.on_progress`. `embedder` and
  /// `options` must outlive this object.
  TopPassages(const Embedder& embedder, std::string_view query, size_t k,
              const FileSearchOptions& options, size_t total_size);

  /// `completed_size` is the progress in bytes to report once the passage is embedded.
  /// `document_index` identifies its document, for `options.max_per_document`.
  void add_passage(const std::filesystem::path& path, size_t document_index, Passage passage,
                   size_t completed_size);
  /// One of these follows the passages of each file.
  void accept_file();
  void discard_file();
  /// Returns the hits by descending score.
  std::vector<PassageHit> finish();

 private:
  struct DocumentHit : PassageHit {
    size_t document_index;
  };

  void score_batch();
  void select_top_k(std::vector<DocumentHit>& hits) const;

  const Embedder& embedder_;
  const FileSearchOptions& options_;
  size_t k_;
  Metric metric_;
  /// Shape [1, dimension].
  Matrix query_vector_;
  size_t total_size_;

  /// The passages that are not yet embedded, and the `completed_size` of each.
  std::vector<DocumentHit> batch_;
  std::vector<size_t> completed_sizes_;
  /// The index in `batch_` at which the current file's passages start.
  size_t file_offset_ = 0;
  /// The top `k_` of the accepted files, and of the current file.
  std::vector<DocumentHit> hits_;
  std::vector<DocumentHit> file_hits_;
};

}  // namespace gnomon::collection
