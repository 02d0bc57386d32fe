#include "collection/vector_search.h"

#include <set>

#include "collection/vector_similarity.h"
#include "search/float_mode.h"
#include "search/id_lookup.h"
#include "search/io/index_file.h"

namespace gnomon::collection {

using search::Hit;
using search::SegmentView;
using search::SegmentViews;

VectorSearcher::VectorSearcher(const VectorFormat& format, Device device, size_t thread_count,
                               double recall)
    : format_(format),
      backend_selector_(format, device, thread_count),
      thread_count_(thread_count),
      recall_(recall) {}

std::shared_ptr<const search::ivf::IvfIndex> VectorSearcher::get_ivf_index() {
  const std::scoped_lock lock(mutex_);
  return ivf_index_;
}

void VectorSearcher::update_ivf_index(const SegmentViews& saved_views) {
  const std::unique_lock update_lock(ivf_update_mutex_, std::try_to_lock);
  if (!update_lock || saved_views.empty()) return;
  auto updated_index =
      search::ivf::update_index(get_ivf_index().get(), saved_views, format_.metric, thread_count_);
  const std::scoped_lock lock(mutex_);
  ivf_index_.swap(updated_index);
}

CachedVectors VectorSearcher::load_vectors(const ReadContext& context, const SegmentRecord& record,
                                           const SelectedBackend& selected, bool is_file_corrupt) {
  const search::Backend& backend = *selected.backend;
  sqlite::Database& database = context.connection.database();
  if (!record.vector_file.empty()) {
    const auto segment = is_file_corrupt
                             ? nullptr
                             : open_vector_file(database.path(), record, format_, thread_count_);
    if (segment && !selected.is_on_gpu) return {segment, record.vector_checksum};
    try {
      if (segment)
        return {backend.build_segment(SegmentViews{SegmentView::from_segment(segment)}, {}, {}),
                ""};
    } catch (const search::CorruptIndexError&) {  // NOLINT(bugprone-empty-catch): rebuilt below.
    }
  }
  auto segment = build_vector_segment(database, record.keys, VectorSet::kSaved, format_.dimension,
                                      backend, context.stop);
  // A segment without saved vectors needs no file.
  if (segment && !record.vector_file.empty()) {
    const std::scoped_lock lock(mutex_);
    invalid_segments_.push_back(record);
  }
  return {std::move(segment), ""};
}

SegmentViews VectorSearcher::load_unsaved_vectors(const ReadContext& context,
                                                  const search::Backend& backend) const {
  const std::vector<RowId>& keys = context.snapshot.unsaved_vectors->keys;
  SegmentViews views;
  for (size_t begin = 0; begin < keys.size(); begin += kMaxSegmentRowCount) {
    const size_t end = std::min<size_t>(begin + kMaxSegmentRowCount, keys.size());
    if (const auto segment =
            build_vector_segment(context.connection.database(), {keys[begin], keys[end - 1] + 1},
                                 VectorSet::kUnsaved, format_.dimension, backend, context.stop))
      views.push_back(SegmentView::from_segment(segment));
  }
  return views;
}

void VectorSearcher::visit_segments(const ReadContext& context,
                                    const std::optional<KeySet>& allowed_keys,
                                    SegmentVisitor visit) {
  KeySet eligible_keys = context.snapshot.removed_keys;
  eligible_keys.invert();

  if (allowed_keys) eligible_keys.intersect(*allowed_keys);
  size_t row_count = context.snapshot.commit.next_key - context.snapshot.commit.tail_key;
  for (const Snapshot::Segment& segment : context.snapshot.segments)
    row_count += segment.record.row_count;
  backend_selector_.run_on_selected_backend(row_count, [&](const SelectedBackend& selected) {
    if (selected.is_on_gpu && recall_ < 1) {
      const std::scoped_lock lock(mutex_);
      ivf_index_.reset();
    }
    visit_backend_segments(context, allowed_keys, eligible_keys, selected, visit);
  });
}

void VectorSearcher::visit_backend_segments(const ReadContext& context,
                                            const std::optional<KeySet>& allowed_keys,
                                            const KeySet& eligible_keys,
                                            const SelectedBackend& selected, SegmentVisitor visit) {
  const Snapshot& snapshot = context.snapshot;
  const bool uses_ivf_index = recall_ < 1 && !selected.is_on_gpu;
  SegmentViews unsaved_views =
      snapshot.unsaved_vectors->views.select_device(selected.is_on_gpu)
          .get(snapshot.commit.generation, context.stop,
               [&] { return load_unsaved_vectors(context, *selected.backend); })
          ->value;
  if (allowed_keys)
    unsaved_views = search::apply_filter(unsaved_views, allowed_keys->as_id_bitmap());
  std::set<const SegmentCache*> corrupt_caches;
  for (;;) {
    std::vector<std::pair<const Snapshot::Segment*, Versioned<CachedVectors>::Pointer>> entries;
    try {
      SegmentViews views = unsaved_views;
      // With removed rows, so that the index covers the rows of concurrent, older snapshots.
      SegmentViews saved_views;
      for (const Snapshot::Segment& segment : snapshot.segments) {
        auto& vectors = segment.cache->vectors.select_device(selected.is_on_gpu);
        if (!uses_ivf_index && !eligible_keys.intersects(segment.record.keys)) continue;
        const auto entry = vectors.get(snapshot.commit.generation, context.stop, [&] {
          return load_vectors(context, segment.record, selected,
                              corrupt_caches.contains(segment.cache.get()));
        });
        if (!entry->value.segment) continue;
        entries.emplace_back(&segment, entry);
        SegmentViews eligible_views{SegmentView::from_segment(entry->value.segment)};
        if (!segment.record.vector_file.empty()) saved_views.push_back(eligible_views[0]);
        if (allowed_keys || snapshot.removed_keys.intersects(segment.record.keys))
          eligible_views = search::apply_filter(eligible_views, eligible_keys.as_id_bitmap());
        std::ranges::move(eligible_views, std::back_inserter(views));
      }
      if (uses_ivf_index) update_ivf_index(saved_views);
      return visit(views, selected);
    } catch (const search::CorruptIndexError& error) {
      const std::string name = parse_vector_file_path(error.path).value().name;
      const auto corrupt_entry = std::ranges::find_if(
          entries, [&](const auto& entry) { return entry.first->record.vector_file == name; });
      if (corrupt_entry == entries.end()) throw;
      const auto& [segment, entry] = *corrupt_entry;
      // With another checksum, a writer has erased rows since the file was opened.
      if (entry->value.checksum == segment->record.vector_checksum)
        corrupt_caches.insert(segment->cache.get());
      segment->cache->vectors.cpu.invalidate(entry);
    }
  }
}

std::vector<std::vector<Hit>> VectorSearcher::search_batch(
    const ReadContext& context, MatrixView queries, size_t k,
    const std::optional<KeySet>& allowed_keys) {
  std::vector<std::vector<Hit>> hits(queries.rows());
  visit_segments(
      context, allowed_keys, [&](const SegmentViews& views, const SelectedBackend& selected) {
        const search::FloatModeGuard standard_floats;
        const SearchOptions options{.k = k, .stop = context.stop};
        search::ResultHandler results(queries.rows(), std::min(k, search::count_rows(views)),
                                      format_.metric, options);
        if (const auto ivf_index = get_ivf_index(); ivf_index && !selected.is_on_gpu) {
          ivf_index->search(views, queries, format_.metric, recall_, thread_count_, results);
        } else {
          selected.backend->search(views, {queries.values().data(), queries.rows()}, results);
        }
        const Hits top_hits = results.finish();
        for (size_t index = 0; index < top_hits.ids.size(); ++index) {
          hits[index / top_hits.per_query].push_back(Hit::encode(
              to_similarity(format_.metric, top_hits.scores[index]), top_hits.ids[index]));
        }
      });
  return hits;
}

std::vector<Hit> VectorSearcher::search(const ReadContext& context, const Matrix& query, size_t k,
                                        const std::optional<KeySet>& allowed_keys) {
  return std::move(search_batch(context, query, k, allowed_keys)[0]);
}

Matrix VectorSearcher::get_vectors(const ReadContext& context, std::span<const RowId> keys) {
  KeySet requested_keys(context.snapshot.commit.next_key);
  for (const RowId key : keys) requested_keys.insert({key, key + 1});
  Matrix vectors(keys.size(), format_.dimension);
  visit_segments(context, requested_keys, [&](const SegmentViews& views, const SelectedBackend&) {
    search::find_rows(views, keys, [&](size_t view_index, uint32_t row, size_t key_index) {
      views[view_index].segment->gather_rows({&row, 1}, vectors.row(key_index).data());
    });
  });
  return vectors;
}

std::vector<SegmentRecord> VectorSearcher::take_invalid_segments() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(invalid_segments_, {});
}

}  // namespace gnomon::collection
