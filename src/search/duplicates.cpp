// Connected components by union-find. Each row is a query against the pending rows, and is then no
// longer pending, so a pair is scored in one direction only. The rows of a large component are
// searched together, against only the rows outside it, so its internal edges are never enumerated.

#include "search/duplicates.h"

#include <algorithm>
#include <numeric>

#include "core/cancellation.h"
#include "search/id_lookup.h"
#include "search/range_search.h"

namespace gnomon::search {
namespace {

/// Bounds a batch's query count times k. A query that returns k hits stays pending.
constexpr size_t kMaxBatchHitCount = size_t{1} << 20;
/// The batch size doubles from 1, so that a dense component is found before it fills a batch.
constexpr size_t kMaxBatchQueryCount = 2048;
/// A component with this many pending rows fills a batch that amortizes reading the other rows.
constexpr size_t kMinLargeComponentSize = 128;

/// A node is a row's index in the concatenation of the segments of `views_`.
class DuplicateFinder {
 public:
  DuplicateFinder(const ResidentSnapshot& snapshot, const RangeSearchOptions& options)
      : snapshot_(snapshot),
        options_(options),
        views_(apply_filter(snapshot.views, options.filter)) {
    for (const SegmentView& view : views_) {
      const size_t row_count = view.segment->size();
      first_nodes_.push_back(pending_counts_.size());
      pending_masks_.push_back(view.row_mask ? *view.row_mask : Bitmap(row_count, true));
      for (size_t row = 0; row < row_count; ++row)
        pending_counts_.push_back(view.contains(row) ? 1 : 0);
    }
    parents_.resize(pending_counts_.size());
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  void merge_components() {
    const size_t row_count = count_rows(views_);
    check_cancellation(options_.stop);
    for (size_t batch_size = 1; completed_count_ < row_count;) {
      const bool is_truncated = search_batch(select_batch(batch_size));
      batch_size = is_truncated ? 1 : std::min(2 * batch_size, kMaxBatchQueryCount);
      if (completed_count_ < row_count) report_progress();
    }
    report_progress();
  }

  std::vector<std::vector<RowId>> list_groups() {
    std::vector<std::pair<size_t, RowId>> members;  // The root and id of each node but the roots.
    for (size_t node = 0; node < parents_.size(); ++node) {
      if (parents_[node] != node) members.emplace_back(find_root(node), get_id(node));
    }
    std::ranges::sort(members);
    std::vector<std::vector<RowId>> groups;
    for (size_t i = 0; i < members.size(); ++i) {
      const auto [root, id] = members[i];
      if (i == 0 || root != members[i - 1].first) groups.push_back({get_id(root)});
      groups.back().push_back(id);
    }
    for (std::vector<RowId>& group : groups) std::ranges::sort(group);
    std::ranges::sort(groups);
    return groups;
  }

 private:
  struct Batch {
    /// Ascending.
    std::vector<size_t> query_nodes;
    /// The rows that the queries are scored against.
    SegmentViews targets;
  };

  size_t get_view_index(size_t node) const {
    return std::ranges::upper_bound(first_nodes_, node) - first_nodes_.begin() - 1;
  }
  RowId get_id(size_t node) const {
    const size_t view_index = get_view_index(node);
    return views_[view_index].segment->ids()[node - first_nodes_[view_index]];
  }

  void report_progress() const {
    if (options_.on_progress) options_.on_progress(completed_count_, count_rows(views_));
  }

  size_t find_root(size_t node) {
    while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
    return node;
  }

  void merge_nodes(size_t first_node, size_t second_node) {
    const size_t first_root = find_root(first_node);
    const size_t second_root = find_root(second_node);
    if (first_root == second_root) return;
    const auto [root, child] = std::minmax(first_root, second_root);
    parents_[child] = root;
    pending_counts_[root] += pending_counts_[child];
  }

  Batch select_batch(size_t batch_size) {
    while (!large_components_.empty() &&
           pending_counts_[find_root(large_components_.back())] < kMinLargeComponentSize)
      large_components_.pop_back();
    const bool is_one_component = !large_components_.empty();
    const size_t root = is_one_component ? find_root(large_components_.back()) : 0;
    Batch batch;
    for (size_t view_index = 0; view_index < views_.size(); ++view_index) {
      Bitmap mask = pending_masks_[view_index];
      for (size_t word = 0;
           word < mask.words.size() && (is_one_component || batch.query_nodes.size() < batch_size);
           ++word) {
        for (uint64_t bits = mask.words[word]; bits != 0; bits &= bits - 1) {
          const size_t row = 64 * word + std::countr_zero(bits);
          const size_t node = first_nodes_[view_index] + row;
          if (is_one_component && find_root(node) != root) continue;
          if (is_one_component) mask.flip(row);
          if (batch.query_nodes.size() < batch_size) batch.query_nodes.push_back(node);
        }
      }
      if (SegmentView view = SegmentView::from_mask(views_[view_index].segment, std::move(mask));
          view.row_count > 0)
        batch.targets.push_back(std::move(view));
    }
    return batch;
  }

  /// Returns whether the hits of any query may be truncated.
  bool search_batch(const Batch& batch) {
    std::vector<RowId> ids(batch.query_nodes.size());
    std::ranges::transform(batch.query_nodes, ids.begin(),
                           [&](size_t node) { return get_id(node); });
    // With `owner`, the stored rows are not normalized again, so the scores are symmetric.
    const auto queries =
        std::make_shared<const Matrix>(reconstruct_batch(views_, ids, snapshot_.dimension, 1));
    const size_t k = kMaxBatchHitCount / ids.size();
    const auto lists = search_within_threshold(
        snapshot_, batch.targets, {queries->values().data(), ids.size(), 0, queries}, k,
        {.min_score = options_.min_score,
         .max_distance = options_.max_distance,
         .stop = options_.stop});

    std::vector<RowId> hit_ids;
    std::vector<size_t> hit_query_nodes;
    bool is_truncated = false;
    for (size_t i = 0; i < lists.size(); ++i) {
      for (const Hit hit : lists[i]) hit_ids.push_back(hit.id());
      hit_query_nodes.resize(hit_ids.size(), batch.query_nodes[i]);
      if (lists[i].size() == k) {
        is_truncated = true;
      } else {
        complete_node(batch.query_nodes[i]);
      }
    }
    find_rows(views_, hit_ids, [&](size_t view_index, uint32_t row, size_t hit_index) {
      merge_nodes(hit_query_nodes[hit_index], first_nodes_[view_index] + row);
    });
    for (const size_t node : batch.query_nodes) {
      const size_t root = find_root(node);
      if (pending_counts_[root] >= kMinLargeComponentSize &&
          (large_components_.empty() || large_components_.back() != root))
        large_components_.push_back(root);
    }
    return is_truncated;
  }

  void complete_node(size_t node) {
    const size_t view_index = get_view_index(node);
    pending_masks_[view_index].flip(node - first_nodes_[view_index]);
    --pending_counts_[find_root(node)];
    ++completed_count_;
  }

  const ResidentSnapshot& snapshot_;
  const RangeSearchOptions& options_;
  SegmentViews views_;
  // Indexed by view.
  std::vector<size_t> first_nodes_;
  std::vector<Bitmap> pending_masks_;
  // Indexed by node. The count of a root is the number of pending rows in its component.
  std::vector<size_t> parents_;
  std::vector<size_t> pending_counts_;
  /// A stack with a node of each component that reached kMinLargeComponentSize.
  std::vector<size_t> large_components_;
  size_t completed_count_ = 0;
};

}  // namespace

std::vector<std::vector<RowId>> find_duplicates(const ResidentSnapshot& snapshot,
                                                const RangeSearchOptions& options) {
  DuplicateFinder finder(snapshot, options);
  finder.merge_components();
  return finder.list_groups();
}

}  // namespace gnomon::search
