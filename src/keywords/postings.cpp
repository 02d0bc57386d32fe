#include "keywords/postings.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/bytes.h"
#include "core/errors.h"

namespace gnomon::keywords {
namespace {

/// A row's term count and each of its frequencies saturate at this value.
constexpr size_t kMaxTermCount = UINT16_MAX;

/// Copies `count` values from the start of `bytes`, and advances it.
template <class T>
std::vector<T> consume_array(std::string_view& bytes, size_t count) {
  if (count > bytes.size() / sizeof(T))
    throw_error<FormatError>("postings have {} bytes remaining; expected {} values of {} bytes",
                             bytes.size(), count, sizeof(T));
  std::vector<T> values(count);
  if (count > 0) std::memcpy(values.data(), bytes.data(), count * sizeof(T));
  bytes.remove_prefix(count * sizeof(T));
  return values;
}

}  // namespace

RowTable RowTable::parse(std::string_view bytes) {
  const size_t row_count = bytes.size() / (sizeof(RowId) + sizeof(uint16_t));
  RowTable table{consume_array<RowId>(bytes, row_count), consume_array<uint16_t>(bytes, row_count)};
  if (row_count > kMaxRowCount)
    throw_error<FormatError>("postings row_count = {} exceeds the limit of {}", row_count,
                             kMaxRowCount);
  if (!std::ranges::is_sorted(table.keys))
    throw_error<FormatError>("the passage keys of the postings are not in ascending order");
  return table;
}

std::string RowTable::serialize() const {
  return std::string(view_bytes(keys)).append(view_bytes(term_counts));
}

size_t RowTable::get_bucket_count() const {
  constexpr size_t kRowsPerBucket = 32;
  return std::bit_ceil(keys.size() / kRowsPerBucket);
}

Bucket Bucket::parse(std::string_view bytes, size_t row_count) {
  Bucket bucket;
  bucket.entries = consume_array<Entry>(bytes, consume_array<uint64_t>(bytes, 1)[0]);
  bucket.postings = consume_array<Posting>(bytes, bytes.size() / sizeof(Posting));
  uint16_t max_row = 0;
  for (const Posting posting : bucket.postings) max_row = std::max(max_row, posting.row);
  if (max_row >= row_count)
    throw_error<FormatError>("a posting has row = {}; expected less than row_count = {}", max_row,
                             row_count);
  if (!std::ranges::is_sorted(bucket.entries, {}, &Entry::end))
    throw_error<FormatError>("the end offsets of a postings bucket are not in ascending order");
  if (!bucket.entries.empty() && bucket.entries.back().end != bucket.postings.size()) {
    throw_error<FormatError>("the last end offset of a postings bucket is {}; expected {}",
                             bucket.entries.back().end, bucket.postings.size());
  }
  return bucket;
}

std::string Bucket::serialize() const {
  const uint64_t entry_count[] = {entries.size()};
  return std::string(view_bytes(entry_count))
      .append(view_bytes(entries))
      .append(view_bytes(postings));
}

bool Bucket::erase_rows(const std::vector<bool>& is_erased) {
  bool has_changed = false;
  size_t index = 0;
  for (Entry& entry : entries) {
    bool has_postings = false;
    for (; index < entry.end; ++index) {
      Posting& posting = postings[index];
      if (posting.frequency > 0 && is_erased[posting.row]) {
        posting = {};
        has_changed = true;
      }
      has_postings |= posting.frequency > 0;
    }
    if (!has_postings) entry.term = 0;
  }
  return has_changed;
}

void Bucket::remove_erased_postings() {
  const auto is_erased = [](Posting posting) { return posting.frequency == 0; };
  size_t begin = 0, erased_count = 0;
  for (Entry& entry : entries) {
    erased_count += std::count_if(postings.data() + begin, postings.data() + entry.end, is_erased);
    begin = std::exchange(entry.end, entry.end - erased_count);
  }
  if (erased_count == 0) return;
  std::erase_if(postings, is_erased);
  std::erase_if(entries, [](const Entry& entry) { return entry.term == 0; });
}

void PostingsBuilder::add_row(RowId key, std::span<const Term> terms) {
  rows_.keys.push_back(key);
  rows_.term_counts.push_back(std::min(terms.size(), kMaxTermCount));
  const auto first_index = static_cast<uint32_t>(postings_.size());
  // In chunks, so that the table grows with the distinct terms, and not with a row's length.
  for (size_t begin = 0; begin < terms.size(); begin += kMaxTermCount)
    add_terms(terms.subspan(begin, std::min(kMaxTermCount, terms.size() - begin)), first_index);
}

void PostingsBuilder::add_terms(std::span<const Term> terms, uint32_t first_index) {
  const auto row = static_cast<uint16_t>(rows_.keys.size() - 1);
  while (2 * (distinct_term_count_ + terms.size()) > slots_.size()) grow_slots();
  postings_.prepare_append(terms.size());
  auto end_index = static_cast<uint32_t>(postings_.size());
  for (const Term term : terms) {
    TermSlot& slot = find_slot(term);
    if (slot.term_id == 0) slot = {term, ++distinct_term_count_, end_index};
    // Branch-free, since repetitions within a row are unpredictable.
    postings_[end_index] = {slot.term_id, {row, 0}};
    const uint32_t index = slot.posting_index < first_index ? end_index : slot.posting_index;
    uint16_t& frequency = postings_[index].posting.frequency;
    frequency += frequency < kMaxTermCount ? 1 : 0;
    slot.posting_index = index;
    end_index += index == end_index ? 1 : 0;
  }
  postings_.set_end(postings_.data() + end_index);
}

std::vector<Bucket> PostingsBuilder::build_buckets() const {
  std::vector<uint32_t> posting_counts(distinct_term_count_ + 1);
  for (const UnsortedPosting& unsorted : postings_) ++posting_counts[unsorted.term_id];
  std::vector<TermSlot> terms;
  std::ranges::copy_if(slots_, std::back_inserter(terms), &TermSlot::term_id);
  std::ranges::sort(terms, {}, &TermSlot::term);

  std::vector<Bucket> buckets(rows_.get_bucket_count());
  for (const TermSlot& slot : terms) {
    auto& entries = buckets[rows_.get_bucket_index(slot.term)].entries;
    const uint64_t begin = entries.empty() ? 0 : entries.back().end;
    entries.push_back({slot.term, begin + posting_counts[slot.term_id]});
  }
  // A counting sort by term keeps the row order.
  std::vector<Posting*> cursors(distinct_term_count_ + 1);
  std::vector<size_t> offsets(buckets.size());
  for (const TermSlot& slot : terms) {
    const size_t index = rows_.get_bucket_index(slot.term);
    Bucket& bucket = buckets[index];
    bucket.postings.resize(bucket.entries.back().end);
    cursors[slot.term_id] = &bucket.postings[offsets[index]];
    offsets[index] += posting_counts[slot.term_id];
  }
  for (const auto [term_id, posting] : postings_) *cursors[term_id]++ = posting;
  return buckets;
}

PostingsBuilder::TermSlot& PostingsBuilder::find_slot(Term term) {
  for (size_t index = term;; ++index) {
    TermSlot& slot = slots_[index & (slots_.size() - 1)];
    if (slot.term == term || slot.term_id == 0) return slot;
  }
}

void PostingsBuilder::grow_slots() {
  for (const TermSlot& slot : std::exchange(slots_, std::vector<TermSlot>(2 * slots_.size()))) {
    if (slot.term_id != 0) find_slot(slot.term) = slot;
  }
}

}  // namespace gnomon::keywords
