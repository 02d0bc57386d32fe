#include "search/cuda/float16_cache.h"

#include "gnomon/error.h"
#include "search/cuda/kernels.h"

namespace gnomon::search::gpu {

std::shared_ptr<const Float16Codes> Float16Cache::try_get(const QuantizedVectorsView& int8_vectors,
                                                          const cuda::Stream& stream) {
  constexpr size_t kMinFreeMemoryFactor = 8;
  const std::scoped_lock lock(mutex_);
  if (const auto entry = entries_.find(&int8_vectors); entry != entries_.end())
    return entry->second;

  const auto codes = std::make_shared<Float16Codes>();
  QuantizedVectorsView& vectors = codes->vectors = int8_vectors;
  vectors.code_type = CodeType::kFloat16;
  vectors.code_bytes = get_code_bytes(vectors.rows.dimension, CodeType::kFloat16);
  const size_t factors_offset = size_t{vectors.block_count} * kBlockRowCount * vectors.code_bytes;
  const size_t byte_count = factors_offset + vectors.block_count * sizeof(BlockFactors);
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  cuda::check_status(cudaMemGetInfo(&free_bytes, &total_bytes), "get the free memory size");
  if (free_bytes < kMinFreeMemoryFactor * byte_count) return nullptr;
  try {
    vectors.codes = codes->memory.reserve(byte_count);
  } catch (const OutOfDeviceMemory&) {
    return nullptr;
  }
  vectors.block_factors = reinterpret_cast<BlockFactors*>(vectors.codes + factors_offset);
  quantize_blocks(vectors, stream);
  stream.synchronize();  // Other streams will read the codes.
  return entries_[&int8_vectors] = codes;
}

void Float16Cache::erase(const QuantizedVectorsView& int8_vectors) {
  const std::scoped_lock lock(mutex_);
  entries_.erase(&int8_vectors);
}

bool Float16Cache::clear() {
  const std::scoped_lock lock(mutex_);
  const bool had_entries = !entries_.empty();
  entries_.clear();
  return had_entries;
}

}  // namespace gnomon::search::gpu
