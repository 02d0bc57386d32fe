#pragma once

// Helpers for converting large input buffers.

#include <cstddef>
#include <span>

namespace gnomon {

/// Converts `output.size()` little-endian float16 values, at any alignment, with SIMD.
void convert_float16_buffer(const void* input, std::span<float> output);

/// Requests transparent huge pages for a newly allocated buffer, to reduce page faults.
void request_huge_pages_for_buffer(void* buffer, size_t byte_count);

}  // namespace gnomon
