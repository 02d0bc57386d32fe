// The fast path for all LocalNormalizers, which are scalar reference implementations. It runs them
// once per distinct character and memoizes the output. Printable ASCII is processed with SIMD. A
// character with combining marks also uses the memoized outputs, once the reference implementation
// has confirmed that their concatenation is correct. All other input, and any request for offsets,
// uses the reference implementation.

#include <hwy/highway.h>

#include <atomic>
#include <cstring>

#include "core/memory.h"
#include "tokenizer/normalizers/normalizer.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The output for one character. Bytes 0 to 13 hold the text, byte 14 its size, and byte 15 the
/// LocalNormalizer::Context bits and kValidBit. `high` is 0 until the entry is computed.
struct MemoEntry {
  static constexpr size_t kMaxOutputBytes = 14;
  static constexpr uint64_t kValidBit = uint64_t{4} << 56;

  uint64_t low;
  uint64_t high;

  size_t size() const { return high >> 48 & 0xFF; }
  unsigned context() const { return high >> 56 & 3; }
};

class MemoizedNormalizer final : public Normalizer {
 public:
  explicit MemoizedNormalizer(Normalizers normalizers) : normalizers_(std::move(normalizers)) {
    bool preserves_ascii = true;
    bool lowercases_ascii = true;
    for (char32_t code_point = ' '; code_point <= '~'; ++code_point) {
      const MemoEntry entry = get_entry(code_point);
      const bool is_single_byte = entry.size() == 1 && entry.context() == LocalNormalizer::kNone;
      preserves_ascii &= is_single_byte && entry.low == code_point;
      lowercases_ascii &=
          is_single_byte &&
          entry.low == (code_point >= 'A' && code_point <= 'Z' ? code_point + 32 : code_point);
    }
    printable_count_ = preserves_ascii || lowercases_ascii ? '~' - ' ' + 1 : 0;
    case_bit_ = lowercases_ascii ? 32 : 0;
  }

  bool supports_windowing() const override { return true; }

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    if (input.alignments != nullptr) {
      NormalizedStringBuilder scratch[2];
      const NormalizedString result = apply_normalizers(normalizers_, input, scratch);
      output.reset(result);
      return output.append_source(0, result.size());
    }
    for (size_t offset = 0; offset < input.size();)
      offset = normalize_chunk(input.bytes, offset, output.bytes());
  }

 private:
  static constexpr size_t kChunkBytes = 4096;
  static constexpr size_t kClusterSlotCount = 1 << 14;

  /// Normalizes about kChunkBytes of `text` from the context-free boundary `offset`, and returns
  /// the next such boundary.
  size_t normalize_chunk(std::string_view text, size_t offset, Buffer<char>& bytes) const {
    const size_t chunk_end = std::min(text.size(), offset + kChunkBytes);
    char* output = bytes.prepare_append((chunk_end - offset + 4) * MemoEntry::kMaxOutputBytes);
    size_t base_offset = offset;  // The base character for any following marks.
    char* base_output = output;
    while (offset < text.size()) {
      if (static_cast<uint8_t>(text[offset] - ' ') < printable_count_ && offset < chunk_end) {
        const size_t byte_count = copy_printable(text.substr(offset, chunk_end - offset), output);
        offset += byte_count;
        output += byte_count;
        base_offset = offset - 1;
        base_output = output - 1;
        continue;
      }
      const auto [code_point, size] = unicode::decode_character(text, offset);
      const MemoEntry entry = get_entry(code_point);
      if (entry.context() != LocalNormalizer::kNone) {
        bytes.set_end(base_output);
        return normalize_contextual_run(text, base_offset, bytes);
      }
      if (offset >= chunk_end) break;
      base_offset = offset;
      base_output = output;
      std::memcpy(output, &entry, sizeof entry);
      output += entry.size();
      offset += size;
    }
    bytes.set_end(output);
    return offset;
  }

  size_t copy_printable(std::string_view text, char* output) const {
    const hn::ScalableTag<uint8_t> d;
    for (size_t offset = 0; offset < text.size(); offset += hn::Lanes(d)) {
      const auto bytes = hn::LoadU(d, reinterpret_cast<const uint8_t*>(text.data()) + offset);
      const auto uppercase_mask = hn::Lt(hn::Sub(bytes, hn::Set(d, 'A')), hn::Set(d, 26));
      hn::StoreU(hn::Or(bytes, hn::IfThenElseZero(uppercase_mask, hn::Set(d, case_bit_))), d,
                 reinterpret_cast<uint8_t*>(output) + offset);
      const auto non_printable_mask =
          hn::Gt(hn::Sub(bytes, hn::Set(d, ' ')), hn::Set(d, '~' - ' '));
      if (!hn::AllFalse(d, non_printable_mask)) {
        return std::min(offset + hn::FindKnownFirstTrue(d, non_printable_mask), text.size());
      }
    }
    return text.size();
  }

  /// Normalizes from `begin` until two consecutive characters need no context, and returns the
  /// offset between them.
  size_t normalize_contextual_run(std::string_view text, size_t begin, Buffer<char>& bytes) const {
    const size_t initial_size = bytes.size();
    bool is_run_separable = true;
    size_t cluster_begin = begin;
    size_t offset = begin;
    for (unsigned previous_context = LocalNormalizer::kDependsOnNext, mark_count = 0;;) {
      const auto [code_point, size] =
          offset < text.size() ? unicode::decode_character(text, offset) : unicode::Character{};
      const MemoEntry entry = offset < text.size() ? get_entry(code_point) : MemoEntry{};
      const unsigned context = entry.context();
      if ((context & LocalNormalizer::kDependsOnPrevious) != 0) {
        ++mark_count;
      } else {
        is_run_separable =
            is_run_separable &&
            (mark_count == 0 || is_separable(text.substr(cluster_begin, offset - cluster_begin)));
        cluster_begin = offset;
        mark_count = 0;
      }
      if (offset == text.size() || (previous_context | context) == LocalNormalizer::kNone) break;
      is_run_separable &= (context & LocalNormalizer::kDependsOnNext) == 0;
      append_entry(entry, bytes);
      previous_context = context;
      offset += size;
    }
    if (!is_run_separable) {
      bytes.truncate(initial_size);
      append_unmemoized(text.substr(begin, offset - begin), bytes);
    }
    return offset;
  }

  static void append_entry(const MemoEntry& entry, Buffer<char>& bytes) {
    bytes.set_end(
        static_cast<char*>(std::memcpy(bytes.prepare_append(sizeof entry), &entry, sizeof entry)) +
        entry.size());
  }

  void append_unmemoized(std::string_view text, Buffer<char>& bytes) const {
    thread_local NormalizedStringBuilder scratch[2];
    bytes.append(apply_normalizers(normalizers_, {text}, scratch).bytes);
  }

  /// Whether the output for `cluster`, a character and its marks, equals the concatenation of the
  /// per-character outputs.
  bool is_separable(std::string_view cluster) const {
    uint64_t key = 1;
    for (size_t offset = 0; offset < cluster.size();) {
      const auto [code_point, size] = unicode::decode_character(cluster, offset);
      if (key >> 48 != 0 || code_point > 0xFFFF) return false;
      key = key << 16 | code_point;
      offset += size;
    }
    const std::atomic_ref slot(
        separable_clusters_[key * 0x9E3779B97F4A7C15 >> 32 & (kClusterSlotCount - 1)]);
    if (slot.load(std::memory_order_relaxed) == key) return true;
    thread_local Buffer<char> cluster_output;
    thread_local Buffer<char> per_character_output;
    cluster_output.clear();
    per_character_output.clear();
    append_unmemoized(cluster, cluster_output);
    for (size_t offset = 0; offset < cluster.size();
         offset += unicode::decode_character(cluster, offset).size) {
      append_entry(get_entry(unicode::decode_character(cluster, offset).code_point),
                   per_character_output);
    }
    if (!std::ranges::equal(cluster_output, per_character_output)) return false;
    slot.store(key, std::memory_order_relaxed);
    return true;
  }

  MemoEntry get_entry(char32_t code_point) const {
    const uint64_t high =
        std::atomic_ref(entries_[code_point].high).load(std::memory_order_acquire);
    if (high == 0) [[unlikely]] {
      return compute_entry(code_point);
    }
    return {std::atomic_ref(entries_[code_point].low).load(std::memory_order_relaxed), high};
  }

  [[gnu::noinline]] MemoEntry compute_entry(char32_t code_point) const {
    uint64_t context = LocalNormalizer::kNone;
    NormalizedStringBuilder scratch[2];
    const std::string character = unicode::encode_character(code_point);
    NormalizedString text{character};
    for (size_t i = 0; i < normalizers_.size() && !text.bytes.empty(); ++i) {
      const auto& normalizer = static_cast<const LocalNormalizer&>(*normalizers_[i]);
      context |= normalizer.get_context(unicode::decode_character(text.bytes, 0).code_point) &
                 LocalNormalizer::kDependsOnPrevious;
      context |= normalizer.get_context(
                     unicode::decode_previous_character(text.bytes, text.size()).code_point) &
                 LocalNormalizer::kDependsOnNext;
      scratch[i % 2].reset(text);
      normalizer.apply(text, scratch[i % 2]);
      text = scratch[i % 2].view();
    }
    // Removing a character makes its neighbors adjacent.
    if (text.bytes.empty()) context |= LocalNormalizer::kDependsOnPrevious;
    MemoEntry entry{};
    if (text.size() <= MemoEntry::kMaxOutputBytes) {
      std::memcpy(&entry, text.bytes.data(), text.size());
      entry.high |= uint64_t{text.size()} << 48;
    } else {
      context |= LocalNormalizer::kDependsOnNext;
    }
    entry.high |= MemoEntry::kValidBit | context << 56;
    std::atomic_ref(entries_[code_point].low).store(entry.low, std::memory_order_relaxed);
    std::atomic_ref(entries_[code_point].high).store(entry.high, std::memory_order_release);
    return entry;
  }

  Normalizers normalizers_;
  uint8_t printable_count_ = 0;
  uint8_t case_bit_ = 0;
  mutable AlignedArray<MemoEntry> entries_{unicode::kInvalidByteBase + 256};
  mutable AlignedArray<uint64_t> separable_clusters_{kClusterSlotCount};
};

}  // namespace

Normalizers memoize_local_normalizers(const Normalizers& normalizers) {
  const auto is_local = [](const auto& normalizer) {
    return dynamic_cast<const LocalNormalizer*>(normalizer.get()) != nullptr;
  };
  Normalizers fused;
  for (auto next = normalizers.begin(); next != normalizers.end();) {
    const auto end = std::find_if_not(next, normalizers.end(), is_local);
    fused.push_back(end == next ? *next
                                : std::make_shared<MemoizedNormalizer>(Normalizers(next, end)));
    next = std::max(end, next + 1);
  }
  return fused;
}

}  // namespace gnomon::tokenizer
