#include "search/ivf/list_selection.h"

#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/ivf/list_selection.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using search::ivf::Partition;

/// `centroid_scores` is padded with minus infinity.
HWY_INLINE F32 load_list_scores(const Partition& partition, const float* centroid_scores,
                                size_t list) {
  return hn::Add(hn::Load(kF32, centroid_scores + list),
                 load_bounded(partition.list_means.data(), list, partition.get_list_count()));
}

/// Sets `maxima[i]` to the highest score of the lists that are congruent to i modulo `count`, which
/// is a multiple of kLanes.
void compute_strided_maxima(const Partition& partition, const float* centroid_scores, size_t count,
                            float* maxima) {
  for (size_t first_list = 0; first_list < count; first_list += kLanes) {
    F32 maximum = hn::Set(kF32, -HUGE_VALF);
    for (size_t list = first_list; list < partition.get_list_count(); list += count)
      maximum = hn::Max(maximum, load_list_scores(partition, centroid_scores, list));
    hn::StoreU(maximum, kF32, maxima + first_list);
  }
}

size_t filter_lists(const Partition& partition, const search::ivf::PartitionQuery& query,
                    search::ivf::ListCriterion criterion, uint32_t* __restrict lists) {
  const size_t list_count = partition.get_list_count();
  size_t count = 0;
  for (size_t first_list = 0; first_list < list_count; first_list += 64) {
    uint64_t mask = 0;
    for (size_t list = first_list; list < std::min(list_count, first_list + 64); list += kLanes) {
      F32 limits = hn::Set(kF32, criterion.limit);
      if (criterion.distance_weight > 0) {
        // The upper end keeps the distance of an excluded list finite.
        const F32 squared_distances =
            hn::Clamp(hn::MulAdd(hn::Set(kF32, -2), hn::Load(kF32, query.centroid_scores + list),
                                 hn::Set(kF32, query.squared_norm)),
                      hn::Zero(kF32), hn::Set(kF32, 1e20F));
        limits = hn::Max(
            limits, hn::Mul(hn::Sqrt(squared_distances), hn::Set(kF32, criterion.distance_weight)));
      }
      const F32 bounds =
          hn::MulAdd(load_bounded(partition.list_radii.data(), list, list_count), limits,
                     load_list_scores(partition, query.centroid_scores, list));
      mask |= hn::BitsFromMask(kF32, hn::Gt(bounds, hn::Set(kF32, criterion.threshold)))
              << list % 64;
    }
    for (; mask != 0; mask &= mask - 1) lists[count++] = first_list + std::countr_zero(mask);
  }
  return count;
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(compute_strided_maxima);
HWY_EXPORT(filter_lists);

namespace search::ivf {

std::span<uint32_t> select_lists(const Partition& partition, const PartitionQuery& query,
                                 ListCriterion criterion, std::vector<uint32_t>& buffer) {
  buffer.resize(partition.get_list_count());
  return {buffer.data(),
          HWY_DYNAMIC_DISPATCH(filter_lists)(partition, query, criterion, buffer.data())};
}

std::vector<uint32_t> select_nearest_lists(const Partition& partition, const PartitionQuery& query,
                                           size_t count) {
  count = std::min(count, partition.get_list_count());
  // At least `count` lists reach the count-th highest maximum, and few others do.
  std::vector<float> maxima(round_up(4 * count, 16));
  HWY_DYNAMIC_DISPATCH(compute_strided_maxima)(partition, query.centroid_scores, maxima.size(),
                                               maxima.data());
  hwy::VQSelect(maxima.data(), maxima.size(), count - 1, hwy::SortDescending());
  thread_local std::vector<uint32_t> buffer;
  const float threshold = std::nextafter(maxima[count - 1], -HUGE_VALF);
  const std::span lists = select_lists(partition, query, {threshold}, buffer);
  std::ranges::sort(lists, std::greater(), [&](uint32_t list) {
    return std::pair(query.centroid_scores[list] + partition.list_means[list], list);
  });
  return {lists.begin(), lists.begin() + std::min<ptrdiff_t>(count, std::ssize(lists))};
}

}  // namespace search::ivf
}  // namespace gnomon
#endif
