#include "support/buffers.h"

#include "core/memory.h"
#include "formats/tensor.h"

namespace gnomon {

void convert_float16_buffer(const void* input, std::span<float> output) {
  convert_to_f32(static_cast<const char*>(input), DataType::kF16, output);
}

void request_huge_pages_for_buffer(void* buffer, size_t byte_count) {
  advise_huge_pages(buffer, byte_count);
}

}  // namespace gnomon
