// Selection kernels: thresholds from samples, candidate pruning, exact scoring and top-k selection.

#include <algorithm>
#include <bit>

#include "search/cuda/row_ops.cuh"

namespace gnomon::search::gpu {
namespace {

constexpr int kRadixSize = 256;
constexpr int kMaxSelectionThreadCount = 1024;
constexpr int kScoringThreadCount = 128;
constexpr int kScoringGroupCount = kScoringThreadCount / kThreadsPerRow;

/// Calls `visit(load(i))` for each i below `count`, block-wide, with several loads in flight.
template <class Load, class Visit>
__device__ void for_each_element(uint32_t count, const Load& load, const Visit& visit) {
  constexpr int kLoadsInFlight = 4;
  for (uint32_t first = threadIdx.x; first < count; first += kLoadsInFlight * blockDim.x) {
    decltype(load(0)) elements[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i)
      elements[i] = load(min(first + i * blockDim.x, count - 1));
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (first + i * blockDim.x < count) visit(elements[i]);
    }
  }
}

/// Block-wide. Clears `histogram`, calls `fill`, and then calls `visit(bin, count, greater_count)`
/// on one thread per bin, where `greater_count` is the sum of the higher bins.
template <class Fill, class Visit>
__device__ void scan_histogram(uint32_t (&histogram)[kRadixSize], const Fill& fill,
                               const Visit& visit) {
  if (threadIdx.x < kRadixSize) histogram[threadIdx.x] = 0;
  __syncthreads();
  fill();
  __syncthreads();
  if (threadIdx.x < kWarpSize) {
    constexpr int kBinsPerLane = kRadixSize / kWarpSize;
    const int top_bin = kRadixSize - 1 - kBinsPerLane * get_lane();
    uint32_t counts[kBinsPerLane];
    uint32_t lane_sum = 0;
    for (int i = 0; i < kBinsPerLane; ++i) lane_sum += counts[i] = histogram[top_bin - i];
    uint32_t greater_count = lane_sum;
    for (int delta = 1; delta < kWarpSize; delta *= 2) {
      const uint32_t partial_sum = __shfl_up_sync(kFullWarpMask, greater_count, delta);
      if (get_lane() >= delta) greater_count += partial_sum;
    }
    greater_count -= lane_sum;
    for (int i = 0; i < kBinsPerLane; greater_count += counts[i++])
      visit(top_bin - i, counts[i], greater_count);
  }
  __syncthreads();
}

/// Block-wide radix select on keys of `kKeyBits` bits, one byte per pass. Returns the `rank`-th
/// largest key (1-based) to every thread, or a lower key that at most `max_count` keys reach.
template <int kKeyBits, class GetKey>
__device__ auto radix_select(const GetKey& get_key, uint32_t key_count, uint32_t rank,
                             uint32_t max_count) {
  using Key = decltype(get_key(0));
  struct SelectedBin {
    uint32_t index;
    uint32_t count;
    uint32_t greater_count;
  };
  __shared__ uint32_t histogram[kRadixSize];
  __shared__ SelectedBin selected_bin;
  Key prefix = 0;
  uint32_t greater_count = 0;
#pragma unroll 1
  for (int shift = kKeyBits - 8;; shift -= 8) {
    const auto count_key = [&](Key key) {
      if ((key >> shift) / kRadixSize == prefix)
        atomicAdd(&histogram[static_cast<uint32_t>(key >> shift) % kRadixSize], 1);
    };
    scan_histogram(
        histogram, [&] { for_each_element(key_count, get_key, count_key); },
        [&](uint32_t bin, uint32_t count, uint32_t offset) {
          if (greater_count + offset < rank && rank <= greater_count + offset + count)
            selected_bin = {bin, count, greater_count + offset};
        });
    prefix = prefix * kRadixSize + selected_bin.index;
    greater_count = selected_bin.greater_count;
    if (shift == 0 || greater_count + selected_bin.count <= max_count) return prefix << shift;
  }
}

/// Returns a threshold just below the `rank`-th largest value.
template <class GetValue>
__device__ double select_threshold(const GetValue& get_value, uint32_t count, uint32_t rank) {
  const uint32_t bits =
      radix_select<32>([&](uint32_t i) { return to_ordered_bits(get_value(i)); }, count, rank, 0);
  return compute_tie_threshold(compute_tie_threshold(from_ordered_bits(bits)));
}

/// One thread block per query.
__global__ void __launch_bounds__(kMaxSelectionThreadCount)
    estimate_thresholds_kernel(const float* samples, uint32_t sample_count, uint32_t rank,
                               double min_threshold, QueryState* states) {
  cuda::wait_for_prior_grids();
  const double threshold =
      select_threshold([&](uint32_t i) { return samples[size_t{blockIdx.x} * sample_count + i]; },
                       sample_count, rank);
  if (threadIdx.x == 0) states[blockIdx.x].threshold = fmax(min_threshold, threshold);
}

/// One thread block per query. A counting sort groups the output by 2 MiB page.
__global__ void __launch_bounds__(kMaxSelectionThreadCount)
    prune_candidates_kernel(const CandidateLists lists, Candidate* output_entries, uint32_t k,
                            QueryState* states) {
  cuda::wait_for_prior_grids();
  __shared__ uint32_t page_offsets[kRadixSize];
  const QueryState state = states[blockIdx.x];
  const uint32_t input_count = state.candidate_count;
  if (input_count > lists.capacity) return;
  const Candidate* input = lists.entries + size_t{blockIdx.x} * lists.capacity;
  Candidate* output = output_entries + size_t{blockIdx.x} * lists.capacity;
  const auto get_lower_bound = [&](uint32_t i) { return input[i].unscored.lower_bound; };
  const double threshold =
      input_count <= k ? state.threshold
                       : fmax(state.threshold, select_threshold(get_lower_bound, input_count, k));
  const float min_upper_bound = __double2float_rd(threshold);
  const auto distribute_candidates = [&](bool should_write) {
    for_each_element(
        input_count, [&](uint32_t i) { return input[i]; },
        [&](const Candidate& candidate) {
          if (candidate.unscored.upper_bound < min_upper_bound) return;
          const size_t page = reinterpret_cast<uintptr_t>(candidate.unscored.row) >> 21;
          const uint32_t slot = atomicAdd(&page_offsets[page % kRadixSize], 1);
          if (should_write) output[slot] = candidate;
        });
  };
  scan_histogram(
      page_offsets, [&] { distribute_candidates(false); },
      [&](uint32_t bin, uint32_t count, uint32_t offset) {
        page_offsets[bin] = offset;
        if (bin == 0)
          states[blockIdx.x] = {threshold, offset + count, input_count - offset - count,
                                state.is_unbounded};
      });
  distribute_candidates(true);
}

__device__ QueryState get_query_state(const SelectionParams& params, uint32_t query) {
  return params.brute_force_rows != nullptr
             ? QueryState{params.min_threshold, params.candidates.capacity, 0, false}
             : params.states[query];
}

/// A group of kThreadsPerRow threads scores kRowCount rows for kQueryCount queries, which must have
/// the same candidates. blockIdx.x selects the queries and blockIdx.y a range of their candidates,
/// so that concurrent blocks share rows in L2. Bound by the reads of f32 rows.
template <int kRowCount, int kQueryCount>
__global__ void __launch_bounds__(kScoringThreadCount)
    score_candidates_kernel(const SelectionParams params) {
  cuda::wait_for_prior_grids();
  static_assert(kRowCount * kQueryCount <= kThreadsPerRow);
  constexpr uint32_t kRowsPerStep = kScoringGroupCount * kRowCount;
  const uint32_t first_query = blockIdx.x * kQueryCount;
  const uint32_t candidate_count = get_query_state(params, first_query).candidate_count;
  if (candidate_count > params.candidates.capacity) return;
  Candidate* lists = params.candidates.entries + size_t{first_query} * params.candidates.capacity;
  const int dimension = params.queries.dimension;
  const float* queries[kQueryCount];
  for (int j = 0; j < kQueryCount; ++j)
    queries[j] = params.queries[min(first_query + j, params.queries.row_count - 1)];
  const uint32_t step_count = (candidate_count + kRowsPerStep - 1) / kRowsPerStep;
  const uint32_t end_step = size_t{step_count} * (blockIdx.y + 1) / gridDim.y;
  for (uint32_t step = size_t{step_count} * blockIdx.y / gridDim.y; step < end_step; ++step) {
    const uint32_t first_index = step * kRowsPerStep + threadIdx.x / kThreadsPerRow * kRowCount;
    if (__all_sync(kFullWarpMask, first_index >= candidate_count)) return;
    const float* rows[kRowCount];
    RowId ids[kRowCount];
    for (int i = 0; i < kRowCount; ++i) {
      const uint32_t index = min(first_index + i, candidate_count - 1);
      rows[i] = params.brute_force_rows != nullptr ? params.brute_force_rows[index]
                                                   : lists[index].unscored.row;
      ids[i] = *reinterpret_cast<const RowId*>(rows[i] + PaddedRows::get_id_offset(dimension));
    }
    double sums[kRowCount][kQueryCount];
    compute_exact_scores(params.metric, rows, queries, dimension, sums);
#pragma unroll
    for (int lane = 0; lane < kRowCount * kQueryCount; ++lane) {
      const int i = lane % kRowCount;
      const int j = lane / kRowCount;
      if (threadIdx.x % kThreadsPerRow == lane && first_index + i < candidate_count &&
          first_query + j < params.queries.row_count) {
        lists[size_t{params.candidates.capacity} * j + first_index + i].hit =
            Hit::encode(round_score(sums[i][j]), ids[i]);
      }
    }
  }
}

/// A block-wide bitonic sort whose comparators all have the same direction, so `size` need not be a
/// power of two.
__device__ void sort_hits(Hit* hits, uint32_t size) {
  for (uint32_t merge_size = 2; merge_size / 2 < size; merge_size *= 2) {
    for (uint32_t stride = merge_size / 2; stride > 0; stride /= 2) {
      for (uint32_t pair = threadIdx.x, low; (low = 2 * pair - (pair & (stride - 1))) < size;
           pair += blockDim.x) {
        const uint32_t high = low ^ (2 * stride == merge_size ? merge_size - 1 : stride);
        if (high >= size) continue;
        const Hit first = hits[low];
        const Hit second = hits[high];
        if (!second.is_better_than(first)) continue;
        hits[low] = second;
        hits[high] = first;
      }
      // In every step with a stride of up to kWarpSize, a warp accesses the same elements.
      const uint32_t next_stride = stride > 1 ? stride / 2 : merge_size;
      max(stride, next_stride) > kWarpSize ? __syncthreads() : __syncwarp();
    }
  }
  __syncthreads();
}

/// blockIdx.x is the partition, blockIdx.y the query, and blockIdx.z a range of `sort_capacity`
/// ranks, which the block selects and then sorts in shared memory.
__global__ void __launch_bounds__(kMaxSelectionThreadCount)
    select_top_k_kernel(const SelectionParams params, uint32_t sort_capacity) {
  cuda::wait_for_prior_grids();
  using Key = __uint128_t;
  extern __shared__ Hit hits[];
  __shared__ uint32_t selected_count;
  __shared__ uint32_t preceding_count;  // The hits of the previous ranges.
  const size_t query = blockIdx.y;
  const size_t output_index = query * params.partition_count + blockIdx.x;
  const QueryState state = get_query_state(params, query);
  const bool should_write_result = threadIdx.x == 0 && blockIdx.z == gridDim.z - 1;
  SelectionResult result{0, state.candidate_count + state.pruned_count,
                         state.is_unbounded ? QueryStatus::kUnbounded : QueryStatus::kOverflow};
  if (state.is_unbounded || state.candidate_count > params.candidates.capacity) {
    if (should_write_result) params.results[output_index] = result;
    return;
  }

  const size_t begin = size_t{state.candidate_count} * blockIdx.x / params.partition_count;
  const uint32_t count =
      size_t{state.candidate_count} * (blockIdx.x + 1) / params.partition_count - begin;
  const Candidate* list = params.candidates.entries + query * params.candidates.capacity + begin;
  const auto get_hit = [&](uint32_t i) { return list[i].hit; };
  const auto to_key = [](Hit hit) { return Key{hit.high} << 64 | hit.low; };
  // Returns a key that at least min(`rank`, `count`) and at most `max_count` hits reach.
  const auto select_key = [&](uint32_t rank, uint32_t max_count) -> Key {
    if (count <= max_count) return 0;
    return radix_select<96>([&](uint32_t i) { return to_key(get_hit(i)); }, count, rank, max_count);
  };
  const uint32_t first_rank = blockIdx.z * sort_capacity;
  const uint32_t end_rank = min(first_rank + sort_capacity, params.k);
  const Key end_key = first_rank == 0 ? ~Key{0} : select_key(first_rank, first_rank);
  const Key min_key = select_key(end_rank, first_rank + sort_capacity);
  if (threadIdx.x == 0) selected_count = preceding_count = 0;
  __syncthreads();
  for_each_element(count, get_hit, [&](Hit hit) {
    if (to_key(hit) < min_key || hit.score() < state.threshold) return;
    if (to_key(hit) >= end_key) {
      atomicAdd(&preceding_count, 1);
    } else if (const uint32_t slot = atomicAdd(&selected_count, 1); slot < sort_capacity) {
      hits[slot] = hit;
    }
  });
  __syncthreads();
  sort_hits(hits, min(selected_count, sort_capacity));

  const uint32_t output_count = min(selected_count, end_rank - first_rank);
  for (uint32_t i = threadIdx.x; i < output_count; i += blockDim.x)
    params.hits[output_index * params.k + first_rank + i] = hits[i];
  if (!should_write_result) return;
  result.hit_count = preceding_count + output_count;
  const double max_threshold = result.hit_count == params.k
                                   ? compute_tie_threshold(hits[output_count - 1].score())
                                   : -HUGE_VAL;
  result.status = state.threshold <= fmax(params.min_threshold, max_threshold)
                      ? QueryStatus::kSuccess
                      : QueryStatus::kThresholdTooHigh;
  params.results[output_index] = result;
}

/// A small grid needs large thread blocks for occupancy. A large grid is faster with small ones,
/// which stall less at barriers.
unsigned get_selection_thread_count(uint32_t block_count) {
  return block_count <= 128 ? kMaxSelectionThreadCount : block_count <= 256 ? 512 : kRadixSize;
}

template <int kRowCount, int kQueryCount>
void score_candidates(const SelectionParams& params, const cuda::DeviceProperties& properties,
                      cudaStream_t stream) {
  constexpr size_t kMaxGridHeight = 65535;
  constexpr size_t kMinBlocksPerMultiprocessor = 16;
  constexpr size_t kValuesPerBlock = 24 << 10;
  constexpr size_t kRowsPerStep = kScoringGroupCount * kRowCount;
  const size_t query_tile_count = ceil_div(params.queries.row_count, kQueryCount);
  const size_t rows_per_block = std::max(kValuesPerBlock / params.queries.dimension, kRowsPerStep);
  const size_t range_count =
      std::min({std::max(ceil_div(kMinBlocksPerMultiprocessor * properties.multiprocessor_count,
                                  query_tile_count),
                         params.expected_candidate_count / rows_per_block),
                ceil_div(params.candidates.capacity, kRowsPerStep), kMaxGridHeight});
  cuda::launch_kernel(score_candidates_kernel<kRowCount, kQueryCount>,
                      {dim3(query_tile_count, range_count), kScoringThreadCount, stream}, params);
}

}  // namespace

void prune_candidates(const CandidateLists& candidates, Candidate* output, uint32_t k,
                      QueryState* states, uint32_t query_count, cudaStream_t stream) {
  cuda::launch_kernel(prune_candidates_kernel,
                      {query_count, get_selection_thread_count(query_count), stream}, candidates,
                      output, k, states);
}

void estimate_thresholds(const float* samples, uint32_t sample_count, uint32_t rank,
                         double min_threshold, QueryState* states, uint32_t query_count,
                         cudaStream_t stream) {
  cuda::launch_kernel(estimate_thresholds_kernel,
                      {query_count, get_selection_thread_count(query_count), stream}, samples,
                      sample_count, rank, min_threshold, states);
}

void select_top_k(const SelectionParams& params, const cuda::DeviceProperties& properties,
                  cudaStream_t stream) {
  if (params.brute_force_rows != nullptr && params.queries.row_count > 2) {
    score_candidates<2, 4>(params, properties, stream);
  } else {
    score_candidates<1, 1>(params, properties, stream);
  }
  // Idle multiprocessors share a long sort. Each then selects twice, which is slow on a long list.
  constexpr uint32_t kMaxSharedListSize = 32 << 10;
  constexpr uint32_t kMinRangeSize = 512;
  const uint32_t list_count = params.queries.row_count * params.partition_count;
  uint32_t sort_capacity = std::max(std::bit_ceil(params.k), 128U);
  while (sort_capacity > kMinRangeSize && params.expected_candidate_count <= kMaxSharedListSize &&
         list_count * ceil_div(params.k, sort_capacity / 2) <= properties.multiprocessor_count)
    sort_capacity /= 2;
  cuda::launch_kernel(
      select_top_k_kernel,
      {dim3(params.partition_count, params.queries.row_count, ceil_div(params.k, sort_capacity)),
       get_selection_thread_count(list_count), stream, sort_capacity * sizeof(Hit)},
      params, sort_capacity);
}

}  // namespace gnomon::search::gpu
