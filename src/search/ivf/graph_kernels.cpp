#include "search/ivf/graph_kernels.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/ivf/graph_kernels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using search::ivf::Graph;

/// Returns the sum of the `values` whose sign bit is set. Each bit of a nibble is masked in place,
/// so its sum is a multiple of the bit's value.
HWY_INLINE int sum_positive_values(const uint8_t* signs, const int8_t* values, size_t group_count) {
  using search::ivf::kSpanGroupCount;
  constexpr hn::CappedTag<uint8_t, kSpanGroupCount> kByteTag;
  constexpr hn::RebindToSigned<decltype(kByteTag)> kInt8Tag;
  constexpr hn::Repartition<int16_t, decltype(kByteTag)> kInt16Tag;
  constexpr hn::Repartition<int32_t, decltype(kByteTag)> kInt32Tag;
  constexpr hn::RebindToUnsigned<decltype(kInt32Tag)> kWordTag;
  HWY_ALIGN static constexpr uint32_t kShifts[] = {0, 0, 0, 0, 4, 4, 4, 4};
  hn::Vec<decltype(kInt16Tag)> sums[4];
  for (auto& sum : sums) sum = hn::Zero(kInt16Tag);
  for (size_t span = 0; span < group_count; span += kSpanGroupCount) {
    const auto words = hn::BitCast(kWordTag, hn::LoadDup128(kByteTag, signs + span / 2));
#pragma GCC unroll 2
    for (size_t group = 0; group < kSpanGroupCount; group += hn::MaxLanes(kByteTag)) {
      const auto nibbles =
          hn::BitCast(kByteTag, hn::Shr(words, hn::LoadU(kWordTag, kShifts + group / 4)));
#pragma GCC unroll 4
      for (size_t j = 0; j < 4; ++j) {
        sums[j] = pin_to_register(
            hn::Add(sums[j], hn::SatWidenMulPairwiseAdd(
                                 kInt16Tag, hn::And(nibbles, hn::Set(kByteTag, 1 << j)),
                                 hn::LoadU(kInt8Tag, values + j * group_count + span + group))));
      }
    }
  }
  const auto total = hn::Add(hn::Add(sums[0], hn::ShiftRight<1>(sums[1])),
                             hn::Add(hn::ShiftRight<2>(sums[2]), hn::ShiftRight<3>(sums[3])));
  return hn::ReduceSum(kInt32Tag, hn::WidenMulPairwiseAdd(kInt32Tag, total, hn::Set(kInt16Tag, 1)));
}

void score_nodes_impl(const search::ivf::Partition& partition,
                      const search::ivf::PartitionQuery& query, int value_sum, float error_margin,
                      std::span<const uint32_t> slots,
                      search::ivf::NodeEstimate* __restrict estimates) {
  constexpr size_t kPrefetchDistance = 24;
  const Graph& graph = *partition.graph;
  const size_t node_size = Graph::get_node_size(partition.layout);
  const size_t group_count = partition.layout.group_count;
  // The integer pass has a short dependency chain, so that more of its iterations overlap.
  for (size_t i = 0; i < slots.size() + kPrefetchDistance; ++i) {
    if (i < slots.size()) search::ivf::prefetch_bytes(&graph.get_node(slots[i]), node_size);
    if (i < kPrefetchDistance) continue;
    const auto* signs =
        reinterpret_cast<const uint8_t*>(&graph.get_node(slots[i - kPrefetchDistance]) + 1);
    estimates[i - kPrefetchDistance].residual_score =
        std::bit_cast<float>(sum_positive_values(signs, query.codes.values, group_count));
  }
  const float weight = 2 * query.codes.value_step;
  const float variance = error_margin * error_margin * search::ivf::kCoarseErrorVariance;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Graph::Node& node = graph.get_node(slots[i]);
    const int dot = 2 * std::bit_cast<int>(estimates[i].residual_score) - value_sum;
    const float scale = search::ivf::decode_scale(node.factors);
    const float centroid_score = query.centroid_scores[graph.get_list(slots[i])];
    const float score = node.offset + scale * weight * static_cast<float>(dot);
    const float margin =
        scale * std::sqrt(variance * std::abs(query.squared_norm - 2 * centroid_score));
    estimates[i] = {score, score + centroid_score + margin};
  }
}

float compute_squared_distance_impl(const float* a, const float* b, size_t size) {
  F32 sums[4] = {hn::Zero(kF32), hn::Zero(kF32), hn::Zero(kF32), hn::Zero(kF32)};
  for (size_t i = 0; i < size; i += 4 * kLanes) {
#pragma GCC unroll 4
    for (size_t j = 0; j < 4; ++j) {
      const F32 difference =
          hn::Sub(hn::LoadU(kF32, a + i + j * kLanes), hn::LoadU(kF32, b + i + j * kLanes));
      sums[j] = hn::MulAdd(difference, difference, sums[j]);
    }
  }
  return hn::ReduceSum(kF32, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(score_nodes_impl);
HWY_EXPORT(compute_squared_distance_impl);

namespace search::ivf {

void score_nodes(const Partition& partition, const PartitionQuery& query, int value_sum,
                 float error_margin, std::span<const uint32_t> slots, NodeEstimate* estimates) {
  HWY_DYNAMIC_DISPATCH(score_nodes_impl)(partition, query, value_sum, error_margin, slots,
                                         estimates);
}

float compute_squared_distance(const float* a, const float* b, size_t size) {
  return HWY_DYNAMIC_DISPATCH(compute_squared_distance_impl)(a, b, size);
}

}  // namespace search::ivf
}  // namespace gnomon
#endif
