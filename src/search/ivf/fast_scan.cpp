// Each 128-bit lane of a vector holds one group of 32 rows, and one byte shuffle looks up 16 of
// them. Entries are summed in bytes, then in 16 bits, and across 128-bit lanes only at the end.

#include "search/ivf/fast_scan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/ivf/fast_scan.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using search::ivf::BlockHeader;
using search::ivf::BlockScan;
using search::ivf::CodeLayout;

constexpr hn::ScalableTag<uint8_t> kU8;
constexpr hn::ScalableTag<uint16_t> kU16;
using U8 = hn::Vec<decltype(kU8)>;
using U16 = hn::Vec<decltype(kU16)>;
constexpr size_t kVectorSize = hn::MaxLanes(kU8);
constexpr size_t kCacheLineSize = 64;
constexpr size_t kSpanSize = 16 * search::ivf::kSpanGroupCount;
/// A chunk is the vectors whose entries are summed in bytes: a span, or with 128-bit vectors its
/// even or odd groups.
constexpr size_t kChunksPerSpan = kVectorSize == 16 ? 2 : 1;
constexpr size_t kChunkVectorCount = kSpanSize / kVectorSize / kChunksPerSpan;
constexpr size_t kMaxChunkCount = 4 * search::ivf::kMaxDimension / kSpanSize * kChunksPerSpan;

template <class D>
HWY_INLINE auto add_128_bit_lanes(D /*tag*/, hn::Vec<D> sums) {
  if constexpr (hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) == 16) {
    return sums;
  } else {
    const hn::Half<D> half_tag;
    return add_128_bit_lanes(half_tag,
                             hn::Add(hn::LowerHalf(half_tag, sums), hn::UpperHalf(half_tag, sums)));
  }
}

/// `chunk_sums` is [chunk_count, 2]: the byte sums of the low nibbles' and the high nibbles' rows.
HWY_INLINE void filter_block(const BlockHeader& header, const U8* chunk_sums, size_t chunk_count,
                             size_t first_slot, BlockScan& scan) {
  constexpr hn::Full128<uint16_t> kSumTag;
  constexpr hn::CappedTag<float, 8> kFloatTag;
  constexpr hn::RebindToSigned<decltype(kFloatTag)> kIntTag;
  constexpr hn::RebindToUnsigned<decltype(kFloatTag)> kFactorTag;
  constexpr hn::Rebind<uint16_t, decltype(kFloatTag)> kNarrowTag;
  HWY_ALIGN uint16_t sums[search::ivf::kBlockRowCount];
  U16 pair_sums[2] = {hn::BitCast(kU16, chunk_sums[0]), hn::BitCast(kU16, chunk_sums[1])};
  U16 odd_sums[2] = {hn::ShiftRight<8>(pair_sums[0]), hn::ShiftRight<8>(pair_sums[1])};
  for (size_t chunk = 1; chunk < chunk_count; ++chunk) {
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; ++half) {
      const U16 pairs = hn::BitCast(kU16, chunk_sums[2 * chunk + half]);
      pair_sums[half] = pin_to_register(hn::Add(pair_sums[half], pairs));
      odd_sums[half] = pin_to_register(hn::Add(odd_sums[half], hn::ShiftRight<8>(pairs)));
    }
  }
#pragma GCC unroll 2
  for (size_t half = 0; half < 2; ++half) {
    const U16 even_sums = hn::Sub(pair_sums[half], hn::ShiftLeft<8>(odd_sums[half]));
    hn::Store(add_128_bit_lanes(kU16, even_sums), kSumTag, sums + 16 * half);
    hn::Store(add_128_bit_lanes(kU16, odd_sums[half]), kSumTag, sums + 16 * half + 8);
  }
  constexpr size_t kFloatLanes = hn::MaxLanes(kFloatTag);
  constexpr size_t kVectorCount = search::ivf::kBlockRowCount / kFloatLanes;
  hn::Vec<decltype(kFloatTag)> vectors[kVectorCount];
  auto max_bound = hn::Zero(kFloatTag);
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectorCount; ++v) {
    const size_t lane = v * kFloatLanes;
    const auto dots = hn::MulAdd(
        hn::ConvertTo(kFloatTag, hn::PromoteTo(kIntTag, hn::Load(kNarrowTag, sums + lane))),
        hn::Set(kFloatTag, scan.table_weight), hn::Set(kFloatTag, scan.table_bias));
    const auto scales = hn::BitCast(kFloatTag, hn::And(hn::Load(kFactorTag, header.factors + lane),
                                                       hn::Set(kFactorTag, 0xFFFF0000)));
    vectors[v] = hn::MulAdd(scales, dots, hn::Load(kFloatTag, header.offsets + lane));
    max_bound = v == 0 ? vectors[v] : hn::Max(max_bound, vectors[v]);
  }
  const auto cutoff = hn::Set(kFloatTag, scan.cutoff);
  if (HWY_LIKELY(hn::AllFalse(kFloatTag, hn::Gt(max_bound, cutoff)))) return;
  HWY_ALIGN float bounds[search::ivf::kBlockRowCount];
  uint32_t mask = 0;
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectorCount; ++v) {
    hn::Store(vectors[v], kFloatTag, bounds + v * kFloatLanes);
    mask |= hn::BitsFromMask(kFloatTag, hn::Gt(vectors[v], cutoff)) << v * kFloatLanes;
  }
  for (; mask != 0; mask &= mask - 1) {
    const size_t lane = std::countr_zero(mask);
    scan.matches[scan.match_count++] = {static_cast<uint32_t>(first_slot + lane), bounds[lane]};
  }
}

template <size_t kQueryCount, bool kPrefetch>
HWY_NOINLINE void scan_blocks_for_queries(const CodeLayout& layout, const uint8_t* block,
                                          size_t block_count,
                                          const uint8_t* const* prefetch_addresses,
                                          BlockScan* scans) {
  const size_t chunk_count = 16 * layout.group_count / kSpanSize * kChunksPerSpan;
  // The odd size keeps the queries' sums out of the same cache sets.
  U8 chunk_sums[kQueryCount][2 * kMaxChunkCount + 13];
  const uint8_t* tables[kQueryCount];
  for (size_t q = 0; q < kQueryCount; ++q) {
    tables[q] = scans[q].tables;
    scans[q].match_count = 0;
  }
  const U8 nibble_mask = hn::Set(kU8, 0xF);
  for (size_t index = 0; index < block_count; ++index, block += layout.block_size) {
    const uint8_t* prefetch_address = kPrefetch ? prefetch_addresses[index] : block;
    for (size_t offset = 0; kPrefetch && offset < sizeof(BlockHeader); offset += kCacheLineSize)
      __builtin_prefetch(prefetch_address + offset);
    for (size_t chunk = 0; chunk < chunk_count; ++chunk) {
      U8 low_sums[kQueryCount];
      U8 high_sums[kQueryCount];
#pragma GCC unroll 16
      for (size_t v = 0; v < kChunkVectorCount; ++v) {
        const size_t offset = chunk / kChunksPerSpan * kSpanSize +
                              (chunk % kChunksPerSpan + v * kChunksPerSpan) * kVectorSize;
        if (kPrefetch && v * kChunksPerSpan * kVectorSize % kCacheLineSize == 0)
          __builtin_prefetch(prefetch_address + sizeof(BlockHeader) + offset);
        const U8 signs = pin_to_register(hn::Load(kU8, block + sizeof(BlockHeader) + offset));
        const U8 low = hn::And(signs, nibble_mask);
        const U8 high =
            hn::And(hn::BitCast(kU8, hn::ShiftRight<4>(hn::BitCast(kU16, signs))), nibble_mask);
#pragma GCC unroll 4
        for (size_t q = 0; q < kQueryCount; ++q) {
          const U8 table = hn::Load(kU8, tables[q] + offset);
          const U8 low_entries = hn::TableLookupBytes(table, low);
          const U8 high_entries = hn::TableLookupBytes(table, high);
          low_sums[q] = pin_to_register(v == 0 ? low_entries : hn::Add(low_sums[q], low_entries));
          high_sums[q] =
              pin_to_register(v == 0 ? high_entries : hn::Add(high_sums[q], high_entries));
        }
      }
#pragma GCC unroll 4
      for (size_t q = 0; q < kQueryCount; ++q) {
        chunk_sums[q][2 * chunk] = low_sums[q];
        chunk_sums[q][2 * chunk + 1] = high_sums[q];
      }
    }
    for (size_t q = 0; q < kQueryCount; ++q) {
      filter_block(*reinterpret_cast<const BlockHeader*>(block), chunk_sums[q], chunk_count,
                   index * search::ivf::kBlockRowCount, scans[q]);
    }
  }
}

void scan_blocks_impl(const CodeLayout& layout, const uint8_t* blocks, size_t block_count,
                      const uint8_t* const* prefetch_addresses, std::span<BlockScan> scans) {
  dispatch_constant<search::ivf::kMaxScanQueryCount>(scans.size(), [&](auto query_count) HWY_ATTR {
    (prefetch_addresses != nullptr
         ? scan_blocks_for_queries<query_count, true>
         : scan_blocks_for_queries<query_count, false>)(layout, blocks, block_count,
                                                        prefetch_addresses, scans.data());
  });
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(scan_blocks_impl);

void search::ivf::scan_blocks(const CodeLayout& layout, const uint8_t* blocks, size_t block_count,
                              const uint8_t* const* prefetch_addresses,
                              std::span<BlockScan> scans) {
  HWY_DYNAMIC_DISPATCH(scan_blocks_impl)(layout, blocks, block_count, prefetch_addresses, scans);
}

}  // namespace gnomon
#endif
