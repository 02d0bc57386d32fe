// The tensor is a sequence of partitions. Each is a PartitionHeader, its segments' indices in the
// file, the arrays of `visit_list_arrays`, groups of slots, any graph, and a checksum. A group has
// the blocks, refinements and row references of up to kBlocksPerGroup blocks. A graph is its
// EffortTable, one byte per slot for the degrees, and its edges.

#include "search/io/ivf_file.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/cancellation.h"
#include "formats/tensor.h"

namespace gnomon::search {
namespace {

using ivf::kBlockRowCount;
using ivf::kUnusedSlot;
using ivf::Partition;
using ivf::RowReference;

constexpr size_t kBlocksPerGroup = 64;
/// The index of a segment that is no longer in the file.
constexpr uint32_t kAbsentSegment = UINT32_MAX;

struct PartitionHeader {
  Partition::Parameters parameters;
  uint32_t segment_count;
  uint32_t list_count;
  uint32_t block_count;
  float scale;
};

PartitionHeader create_partition_header(const ivf::IvfIndex::Entry& entry) {
  const Partition& partition = *entry.partition;
  return {partition.parameters, static_cast<uint32_t>(entry.segments.size()),
          static_cast<uint32_t>(partition.get_list_count()),
          static_cast<uint32_t>(partition.rows.size() / kBlockRowCount),
          partition.standardization.scale};
}

size_t get_partition_size(const PartitionHeader& header, size_t dimension) {
  const ivf::CodeLayout layout(dimension);
  const size_t list_word_count =
      header.list_count == 0 ? 0 : (dimension + 3) * header.list_count + dimension + 1;
  const size_t slot_count = header.block_count * kBlockRowCount;
  const size_t edge_count = header.parameters.edge_count;
  const size_t graph_size = edge_count == 0
                                ? 0
                                : sizeof(ivf::EffortTable) + slot_count +
                                      ivf::Graph::get_edge_byte_count(edge_count, slot_count);
  return sizeof header + graph_size + 4 * (header.segment_count + list_word_count) +
         sizeof(uint64_t) +
         header.block_count *
             (layout.block_size + kBlockRowCount * (layout.group_count + sizeof(RowReference)));
}

template <class PartitionType, class Visit>
void visit_list_arrays(PartitionType& partition, const Visit& visit) {
  visit(std::span(partition.standardization.mean));
  visit(partition.centroids.values());
  visit(std::span(partition.list_offsets));
  visit(std::span(partition.list_means));
  visit(std::span(partition.list_radii));
}

template <class PartitionType>
auto get_group_arrays(PartitionType& partition, size_t first_block) {
  const size_t block_count =
      std::min(kBlocksPerGroup, partition.rows.size() / kBlockRowCount - first_block);
  const size_t block_size = partition.layout.block_size;
  const size_t refinements_size = kBlockRowCount * partition.layout.group_count;
  return std::tuple(
      std::span(&partition.blocks[first_block * block_size], block_count * block_size),
      std::span(&partition.refinements[first_block * refinements_size],
                block_count * refinements_size),
      std::span(&partition.rows[first_block * kBlockRowCount], block_count * kBlockRowCount));
}

/// Maps the rows of one partition to their positions once removed rows are left out.
class RowRenumbering {
 public:
  explicit RowRenumbering(std::span<const SegmentView* const> views) : views_(views) {
    for (const SegmentView* view : views) {
      std::vector<uint32_t>& ranks = word_ranks_.emplace_back(1);
      if (view == nullptr || !view->row_mask) continue;
      for (const uint64_t word : view->row_mask->words)
        ranks.push_back(ranks.back() + std::popcount(word));
    }
  }

  RowReference renumber_row(RowReference reference) const {
    if (reference == kUnusedSlot) return reference;
    const size_t segment = ivf::get_segment_index(reference);
    const size_t row = ivf::get_segment_row(reference);
    const SegmentView* view = views_[segment];
    if (!view->row_mask) return reference;
    const uint64_t lower_bits = view->row_mask->words[row / 64] & ((uint64_t{1} << row % 64) - 1);
    return reference - row + word_ranks_[segment][row / 64] + std::popcount(lower_bits);
  }

 private:
  std::span<const SegmentView* const> views_;
  /// For each view, the number of its rows before each word of its mask.
  std::vector<std::vector<uint32_t>> word_ranks_;
};

void write_slots(const Partition& partition, const RowRenumbering& renumbering,
                 FunctionRef<void(std::string_view)> write_bytes) {
  for (size_t block = 0; block < partition.rows.size() / kBlockRowCount; block += kBlocksPerGroup) {
    const auto [blocks, refinements, old_rows] = get_group_arrays(partition, block);
    std::vector<RowReference> rows(old_rows.size());
    std::ranges::transform(old_rows, rows.begin(),
                           [&](RowReference row) { return renumbering.renumber_row(row); });
    write_bytes(view_bytes(blocks));
    write_bytes(view_bytes(refinements));
    write_bytes(view_bytes(rows));
  }
}

void write_graph(const ivf::Graph& graph, size_t slot_count,
                 FunctionRef<void(std::string_view)> write_bytes) {
  std::vector<uint8_t> degrees(slot_count);
  for (size_t slot = 0; slot < slot_count; ++slot) degrees[slot] = graph.get_node(slot).degree;
  write_bytes(view_bytes(std::array{graph.effort_table}));
  write_bytes(view_bytes(degrees));
  write_bytes(view_bytes(graph.get_edge_bytes()));
}

/// Whether searching the partition stays within its arrays and `segment_sizes`, in which an absent
/// segment has size 0, and whether it has as many rows as those segments.
bool is_partition_consistent(const Partition& partition, std::span<const size_t> segment_sizes) {
  const size_t row_count = std::accumulate(segment_sizes.begin(), segment_sizes.end(), size_t{0});
  if (partition.parameters.row_count < row_count) return false;
  if (partition.get_list_count() == 0) return true;
  if (!all_finite(partition.centroids.values()) || !all_finite(partition.standardization.mean) ||
      partition.list_offsets[0] != 0 || !std::ranges::is_sorted(partition.list_offsets) ||
      partition.list_offsets.back() * kBlockRowCount != partition.rows.size())
    return false;
  size_t used_slot_count = 0;
  for (size_t slot = 0; slot < partition.rows.size(); ++slot) {
    const RowReference row = partition.rows[slot];
    const size_t segment = ivf::get_segment_index(row);
    if (segment < segment_sizes.size() && ivf::get_segment_row(row) < segment_sizes[segment]) {
      ++used_slot_count;
    } else if (partition.get_block_header(slot).offsets[slot % kBlockRowCount] != -HUGE_VALF ||
               partition.get_block_header(slot).factors[slot % kBlockRowCount] != 0) {
      return false;
    }
  }
  return used_slot_count == row_count;
}

class IvfReader {
 public:
  IvfReader(const IndexLayout& file, const SegmentViews& views, ByteRange range)
      : file_(file), views_(views), range_(range), is_segment_used_(views.size()) {}

  bool is_at_end() const { return range_.size == 0; }

  /// Returns nothing if the partition is corrupt.
  std::optional<ivf::IvfIndex::Entry> read_entry() {
    const size_t dimension = file_.snapshot.dimension;
    const size_t available_size = range_.size;
    hasher_.emplace(hash_bytes(file_.snapshot.checksum));
    PartitionHeader header{};
    if (available_size < sizeof header || dimension > ivf::kMaxDimension) return std::nullopt;
    read_array(std::span(&header, 1));
    if (available_size < get_partition_size(header, dimension) ||
        header.segment_count >= kUnusedSlot / HostSegment::kMaxRowCount)
      return std::nullopt;
    std::vector<uint32_t> segment_indices(header.segment_count);
    read_array(std::span(segment_indices));
    const auto partition = read_partition(header);

    ivf::IvfIndex::Entry entry{partition, {}};
    std::vector<size_t> segment_sizes;
    for (const uint32_t index : segment_indices) {
      const bool is_present = index != kAbsentSegment;
      if (is_present && (index >= views_.size() || std::exchange(is_segment_used_[index], 1) != 0))
        return std::nullopt;
      entry.segments.emplace_back(is_present ? views_[index].segment : nullptr);
      segment_sizes.push_back(is_present ? views_[index].row_count : 0);
    }
    if (!is_partition_consistent(*partition, segment_sizes)) return std::nullopt;
    if (header.parameters.edge_count > 0 && !read_graph(*partition)) return std::nullopt;
    const uint64_t expected_checksum = hasher_->get_digest();
    uint64_t checksum = 0;
    read_array(std::span(&checksum, 1));
    if (checksum != expected_checksum) return std::nullopt;
    if (header.list_count > 0) partition->scorer.emplace(partition->centroids);
    partition->compute_list_scales();
    return entry;
  }

 private:
  template <class T>
  void read_array(std::span<T> output) {
    file_.read_array(range_.offset, output);
    hasher_->update(view_bytes(output));
    range_ = {range_.offset + output.size_bytes(), range_.size - output.size_bytes()};
  }

  std::shared_ptr<Partition> read_partition(const PartitionHeader& header) {
    auto partition = std::make_shared<Partition>(file_.snapshot.dimension, file_.snapshot.metric);
    partition->parameters = header.parameters;
    if (header.list_count == 0) return partition;
    partition->standardization = {std::vector<float>(partition->dimension), header.scale};
    partition->centroids = Matrix(header.list_count, partition->dimension);
    partition->allocate_lists(header.block_count);
    visit_list_arrays(*partition, [&](auto array) { read_array(array); });
    for (size_t block = 0; block < header.block_count; block += kBlocksPerGroup) {
      check_cancellation();
      std::apply([&](auto... arrays) { (read_array(arrays), ...); },
                 get_group_arrays(*partition, block));
    }
    return partition;
  }

  /// `partition` must be consistent. Returns false if the graph does not match it.
  bool read_graph(Partition& partition) {
    if (partition.rows.size() == 0 || !ivf::Graph::can_represent(partition)) return false;
    ivf::EffortTable effort_table;
    std::vector<uint8_t> degrees(partition.rows.size());
    read_array(std::span(&effort_table, 1));
    read_array(std::span(degrees));
    if (std::ranges::max(degrees) > ivf::Graph::kMaxDegree ||
        std::accumulate(degrees.begin(), degrees.end(), size_t{0}) !=
            partition.parameters.edge_count)
      return false;
    ivf::Graph& graph = partition.graph.emplace(partition, degrees);
    graph.effort_table = effort_table;
    read_array(graph.get_edge_bytes());
    uint32_t max_neighbor = 0;
    for (size_t slot = 0; slot < degrees.size(); ++slot) {
      graph.for_each_neighbor(graph.get_node(slot), [&](uint32_t neighbor) {
        max_neighbor = std::max(max_neighbor, neighbor);
      });
    }
    return max_neighbor < degrees.size();
  }

  const IndexLayout& file_;
  const SegmentViews& views_;
  /// The part of the tensor that has not been read.
  ByteRange range_;
  std::vector<char> is_segment_used_;
  std::optional<Hasher> hasher_;
};

}  // namespace

size_t get_ivf_size(const ivf::IvfIndex& index) {
  size_t size = 0;
  for (const ivf::IvfIndex::Entry& entry : index.get_entries())
    size += get_partition_size(create_partition_header(entry), entry.partition->dimension);
  return size;
}

void write_ivf(const ivf::IvfIndex& index, const SegmentViews& views,
               std::string_view header_checksum, AtomicFile& file, size_t offset) {
  const ivf::IvfIndex::Coverage coverage = index.match_views(views);
  for (size_t i = 0; i < index.get_entries().size(); ++i) {
    const ivf::IvfIndex::Entry& entry = index.get_entries()[i];
    Hasher hasher(hash_bytes(header_checksum));
    const auto write_bytes = [&](std::string_view bytes) {
      file.overwrite(std::exchange(offset, offset + bytes.size()), bytes);
      hasher.update(bytes);
    };
    write_bytes(view_bytes(std::array{create_partition_header(entry)}));
    std::vector<uint32_t> segment_indices;
    for (const SegmentView* view : coverage.entry_views[i])
      segment_indices.push_back(view != nullptr ? view - views.data() : kAbsentSegment);
    write_bytes(view_bytes(segment_indices));
    visit_list_arrays(*entry.partition, [&](auto array) { write_bytes(view_bytes(array)); });
    write_slots(*entry.partition, RowRenumbering(coverage.entry_views[i]), write_bytes);
    if (const auto& graph = entry.partition->graph)
      write_graph(*graph, entry.partition->rows.size(), write_bytes);
    write_bytes(view_bytes(std::array{hasher.get_digest()}));
  }
}

ivf::IvfIndex read_ivf(const IndexLayout& file, const SegmentViews& views) {
  const auto tensor = file.header.entries.find("ivf");
  if (tensor == file.header.entries.end() ||
      file.header.get_metadata("ivf_version") != format::kIvfVersion)
    return ivf::IvfIndex();
  std::vector<ivf::IvfIndex::Entry> entries;
  for (IvfReader reader(file, views, tensor->second.range); !reader.is_at_end();) {
    std::optional<ivf::IvfIndex::Entry> entry = reader.read_entry();
    if (!entry) return ivf::IvfIndex();
    entries.push_back(std::move(*entry));
  }
  return ivf::IvfIndex(std::move(entries));
}

}  // namespace gnomon::search
