#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/bytes.h"
#include "core/errors.h"
#include "core/hasher.h"
#include "search/io/index_file.h"
#include "search/quantization/quantized_vectors.h"

/// Constants and checksums of the index file format.
namespace gnomon::search::format {

inline constexpr std::string_view kName = "gnomon-index";
inline constexpr std::string_view kVersion = "1";
/// Stored as "screen_version". Increment it whenever the layout or meaning of QuantizedVectors
/// changes; the "screen.*" tensors of other versions are ignored and rebuilt in memory.
inline constexpr std::string_view kQuantizationVersion = "1";
/// Stored as "ivf_version", likewise for the tensor "ivf".
inline constexpr std::string_view kIvfVersion = "1";

/// Bytes per read. A chunk of this size is still in the L2 cache when it is hashed.
inline constexpr size_t kReadSize = size_t{128} << 10;

/// A row of the tensor "segments".
struct SegmentRecord {
  uint64_t row_count;
  uint64_t checksum;
};

inline uint32_t compute_row_checksum(std::span<const float> row) {
  return static_cast<uint32_t>(hash_bytes(view_bytes(row)));
}

inline uint64_t compute_segment_checksum(std::span<const RowId> ids,
                                         std::span<const uint32_t> row_checksums) {
  return hash_bytes(view_bytes(row_checksums), hash_bytes(view_bytes(ids)));
}

/// Returns a hasher whose digest, after an update with the codes, is the checksum of the quantized
/// vectors. The seed `segment_checksum` prevents those of other rows from matching.
inline Hasher begin_quantized_checksum(std::span<const float> centroid,
                                       std::span<const float> factors, uint64_t segment_checksum) {
  const uint64_t centroid_hash = hash_bytes(view_bytes(centroid), segment_checksum);
  return Hasher(Hasher(centroid_hash).update(view_bytes(factors)).get_digest());
}

inline uint64_t compute_quantized_checksum(const QuantizedVectors::Arrays& quantized,
                                           uint64_t segment_checksum) {
  return begin_quantized_checksum(quantized.centroid, quantized.factors, segment_checksum)
      .update(view_bytes(quantized.codes))
      .get_digest();
}

inline std::string compute_header_checksum(const IndexSnapshot& snapshot,
                                           std::span<const SegmentRecord> segments) {
  std::string fields =
      fmt::format("{} {} {}", snapshot.dimension, name_of(snapshot.metric), snapshot.largest_id);
  if (snapshot.recall != 1) fields += fmt::format(" {}", snapshot.recall);
  return fmt::format("{:016x}", hash_bytes(view_bytes(segments), hash_bytes(fields)));
}

}  // namespace gnomon::search::format
