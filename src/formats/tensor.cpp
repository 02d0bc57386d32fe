#include "formats/tensor.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "core/file_snapshot.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "formats/tensor.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Half>
void promote_16_bit_floats(const char* input, std::span<float> output) {
  const hn::ScalableTag<float> float_tag;
  const hn::Rebind<Half, decltype(float_tag)> half_tag;
  const hn::Repartition<uint8_t, decltype(half_tag)> byte_tag;
  for (size_t i = 0; i < output.size(); i += hn::Lanes(float_tag)) {
    const size_t remaining_count = output.size() - i;
    const auto raw =
        hn::LoadN(byte_tag, reinterpret_cast<const uint8_t*>(input) + 2 * i, 2 * remaining_count);
    const auto promoted = hn::PromoteTo(float_tag, hn::BitCast(half_tag, raw));
    if (remaining_count >= hn::Lanes(float_tag)) {
      hn::StoreU(promoted, float_tag, &output[i]);
    } else {
      hn::StoreN(promoted, float_tag, &output[i], remaining_count);
    }
  }
}

void convert_f16_to_f32(const char* input, std::span<float> output) {
  promote_16_bit_floats<hwy::float16_t>(input, output);
}
void convert_bf16_to_f32(const char* input, std::span<float> output) {
  promote_16_bit_floats<hwy::bfloat16_t>(input, output);
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

namespace {

template <class T>
void convert_strided_to_f32(const char* input, size_t byte_stride, std::span<float> output) {
  for (size_t i = 0; i < output.size(); ++i) {
    T value{};
    std::memcpy(&value, input + i * byte_stride, sizeof value);
    output[i] = static_cast<float>(value);
  }
}

}  // namespace

HWY_EXPORT(convert_f16_to_f32);
HWY_EXPORT(convert_bf16_to_f32);

void convert_to_f32(const char* input, DataType type, std::span<float> output) {
  if (output.empty()) return;
  if (type == DataType::kF32) std::memcpy(output.data(), input, output.size_bytes());
  if (type == DataType::kF16) HWY_DYNAMIC_DISPATCH(convert_f16_to_f32)(input, output);
  if (type == DataType::kBF16) HWY_DYNAMIC_DISPATCH(convert_bf16_to_f32)(input, output);
  if (type == DataType::kF64) convert_strided_to_f32<double>(input, sizeof(double), output);
  if (type == DataType::kInt8) convert_strided_to_f32<int8_t>(input, 1, output);
}

void Tensor::read_row(size_t row, float* output) const {
  if (is_transposed)
    return convert_strided_to_f32<float>(data + row * sizeof(float), rows * sizeof(float),
                                         {output, columns});
  const size_t row_size = columns * get_element_size(type);
  if (lazy_source != nullptr) lazy_source->load({data + row * row_size, row_size});
  convert_to_f32(data + row * row_size, type, {output, columns});
}

bool all_finite(std::span<const float> values) {
  // The loop has no early exit, so that it vectorizes.
  int has_non_finite = 0;
  for (const float value : values)
    has_non_finite |= std::abs(value) <= std::numeric_limits<float>::max() ? 0 : 1;
  return has_non_finite == 0;
}

}  // namespace gnomon
#endif
