#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/cuda/runtime.h"
#include "search/cuda/layout.h"

namespace gnomon::search::gpu {

/// A segment's f16 quantization. `vectors` shares every other array with the int8 one.
struct Float16Codes {
  cuda::DeviceArray<int8_t> memory;
  QuantizedVectorsView vectors;
};

/// The f16 codes of an index's segments. They only accelerate searches, so they are built on first
/// use, in GPU memory that is otherwise free. Thread-safe.
class Float16Cache {
 public:
  /// Returns null if too little memory is free. The address of `int8_vectors` is the cache key.
  std::shared_ptr<const Float16Codes> try_get(const QuantizedVectorsView& int8_vectors,
                                              const cuda::Stream& stream);
  void erase(const QuantizedVectorsView& int8_vectors);
  /// Returns false if the cache was already empty.
  bool clear();

 private:
  std::mutex mutex_;
  std::map<const QuantizedVectorsView*, std::shared_ptr<const Float16Codes>> entries_;
};

}  // namespace gnomon::search::gpu
