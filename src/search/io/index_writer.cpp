#include <algorithm>
#include <array>

#include "core/files.h"
#include "formats/safetensors_writer.h"
#include "search/io/index_format.h"
#include "search/io/ivf_file.h"
#include "search/memory_segment.h"

namespace gnomon::search {
namespace {

/// The tensors in file order, which keeps each one aligned.
enum TensorIndex {
  kCodesTensor,
  kFactorsTensor,
  kIdsTensor,
  kSegmentsTensor,
  kQuantizedChecksumsTensor,
  kVectorsTensor,
  kCentroidsTensor,
  kRowChecksumsTensor,
  kIvfTensor
};

/// Splits `views` into views of at most HostSegment::kMaxRowCount rows. GPU segments can be larger.
SegmentViews split_oversized_views(const SegmentViews& views) {
  constexpr size_t kWordsPerChunk = HostSegment::kMaxRowCount / 64;
  SegmentViews chunks;
  for (const SegmentView& view : views) {
    const Bitmap mask = view.row_mask ? *view.row_mask : Bitmap(view.row_count, true);
    for (size_t word_offset = 0; word_offset < mask.words.size(); word_offset += kWordsPerChunk) {
      Bitmap chunk_mask(view.segment->size(), false);
      std::copy_n(&mask.words[word_offset],
                  std::min(kWordsPerChunk, mask.words.size() - word_offset),
                  &chunk_mask.words[word_offset]);
      if (SegmentView chunk = SegmentView::from_mask(view.segment, std::move(chunk_mask));
          chunk.row_count > 0)
        chunks.push_back(std::move(chunk));
    }
  }
  return chunks;
}

/// Copies the rows of `view` to a new segment, unless they already form an entire HostSegment.
std::shared_ptr<const HostSegment> to_host_segment(const SegmentView& view, size_t thread_count) {
  auto host_segment = std::dynamic_pointer_cast<const HostSegment>(view.segment);
  if (host_segment && !view.row_mask) return host_segment;
  const size_t dimension = view.segment->dimension();
  const auto rows = std::make_shared<AlignedArray<float>>(view.row_count * dimension);
  view.segment->gather_rows(view.list_rows(), rows->data());
  return std::make_shared<MemorySegment>(rows->data(), rows, list_ids({&view, 1}), dimension,
                                         view.segment->metric(), thread_count);
}

std::vector<TensorSpec> plan_tensors(const SegmentViews& chunks, size_t dimension) {
  const size_t row_count = count_rows(chunks);
  size_t code_word_count = 0;
  size_t factor_count = 0;
  for (const SegmentView& chunk : chunks) {
    code_word_count += QuantizedVectors::get_code_word_count(chunk.row_count, dimension);
    factor_count += QuantizedVectors::get_factor_count(chunk.row_count);
  }
  return {{"screen.codes", "U32", {code_word_count}},
          {"screen.terms", "F32", {factor_count}},
          {"ids", "I64", {row_count}},
          {"segments", "U64", {chunks.size(), 2}},
          {"screen.checksums", "U64", {chunks.size()}},
          {"vectors", "F32", {row_count, dimension}},
          {"screen.means", "F32", {chunks.size(), dimension}},
          {"row_checksums", "U32", {row_count}}};
}

}  // namespace

std::string write_index(const std::filesystem::path& path, const IndexSnapshot& snapshot,
                        size_t thread_count) {
  const SegmentViews chunks = split_oversized_views(snapshot.views);
  auto tensors = plan_tensors(chunks, snapshot.dimension);
  std::map<std::string, std::string> metadata = {
      {"format", std::string(format::kName)},
      {"version", std::string(format::kVersion)},
      {"screen_version", std::string(format::kQuantizationVersion)},
      {"metric", std::string(name_of(snapshot.metric))},
      {"largest_id", std::to_string(snapshot.largest_id)}};
  if (snapshot.recall != 1) metadata["recall"] = fmt::format("{}", snapshot.recall);
  std::optional<ivf::IvfIndex> ivf_index;
  if (snapshot.ivf_index) {
    ivf_index = ivf::purge_removed_rows(*snapshot.ivf_index, snapshot.views, thread_count);
    metadata["ivf_version"] = format::kIvfVersion;
    tensors.push_back({"ivf", "U8", {get_ivf_size(*ivf_index)}});
  }
  std::vector<format::SegmentRecord> records;
  // Also assigns the tensors' offsets. The header's size does not depend on the checksum's value.
  const auto build_header = [&] {
    metadata["checksum"] = format::compute_header_checksum(snapshot, records);
    return build_safetensors_header(tensors, metadata);
  };
  build_header();
  AtomicFile file(path);
  const auto append_bytes = [&](TensorIndex tensor, std::string_view bytes) {
    file.overwrite(tensors[tensor].offset, bytes);
    tensors[tensor].offset += bytes.size();
  };
  AlignedArray<float> row_buffer;
  for (const SegmentView& chunk : chunks) {
    const auto host_segment = to_host_segment(chunk, thread_count);
    const HostSegment& segment = *host_segment;
    const std::span<const float> rows = segment.get_all_rows(row_buffer);
    std::vector<uint32_t> row_checksums(segment.size());
    for (size_t i = 0; i < segment.size(); ++i)
      row_checksums[i] =
          format::compute_row_checksum(rows.subspan(i * snapshot.dimension, snapshot.dimension));
    records.push_back(
        {segment.size(), format::compute_segment_checksum(segment.ids(), row_checksums)});
    const QuantizedVectors::Arrays& quantized = segment.get_quantized_vectors().arrays;
    append_bytes(kCodesTensor, view_bytes(quantized.codes));
    append_bytes(kFactorsTensor, view_bytes(quantized.factors));
    append_bytes(kCentroidsTensor, view_bytes(quantized.centroid));
    append_bytes(kQuantizedChecksumsTensor,
                 view_bytes(std::array{
                     format::compute_quantized_checksum(quantized, records.back().checksum)}));
    append_bytes(kIdsTensor, view_bytes(segment.ids()));
    append_bytes(kVectorsTensor, view_bytes(rows));
    append_bytes(kRowChecksumsTensor, view_bytes(row_checksums));
  }
  append_bytes(kSegmentsTensor, view_bytes(records));
  file.overwrite(0, build_header());
  if (ivf_index)
    write_ivf(*ivf_index, chunks, metadata["checksum"], file, tensors[kIvfTensor].offset);
  file.commit();
  return metadata["checksum"];
}

}  // namespace gnomon::search
