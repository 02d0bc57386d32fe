#include "core/cuda/tensor_map.h"

#include <cudaTypedefs.h>

#include "core/cuda/runtime.h"

namespace gnomon::cuda {

CUtensorMap make_tensor_map(const void* base, std::array<cuuint64_t, 3> extents,
                            uint64_t row_stride, uint32_t box_column_count,
                            uint32_t box_row_count) {
  static const auto encode_tiled = reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(
      get_driver_entry_point("cuTensorMapEncodeTiled"));
  const std::array<cuuint64_t, 2> byte_strides = {2 * row_stride, 2 * row_stride};
  const std::array<cuuint32_t, 3> box_extents = {box_column_count, box_row_count, 1};
  const std::array<cuuint32_t, 3> element_strides = {1, 1, 1};
  CUtensorMap tensor_map;
  const CUresult status =
      encode_tiled(&tensor_map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, const_cast<void*>(base),
                   extents.data(), byte_strides.data(), box_extents.data(), element_strides.data(),
                   CU_TENSOR_MAP_INTERLEAVE_NONE,
                   box_column_count == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check_status(status == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue,
               "encode a TMA tensor map");
  return tensor_map;
}

}  // namespace gnomon::cuda
