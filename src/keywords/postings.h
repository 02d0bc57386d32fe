#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/buffer.h"
#include "gnomon/index.h"
#include "keywords/token.h"

/// The inverted index of one segment. Terms are partitioned into buckets by their hash, so that a
/// query reads, and a removal rewrites, only the buckets of its own terms.
namespace gnomon::keywords {

struct Posting {
  uint16_t row;
  /// 0 marks an erased posting.
  uint16_t frequency;
};

/// The passages of a segment, by row.
struct RowTable {
  static constexpr size_t kMaxRowCount = size_t{1} << 16;

  /// Throws a FormatError if `bytes` is not the result of `serialize`.
  static RowTable parse(std::string_view bytes);
  /// Layout: int64 keys[row_count], uint16 term_counts[row_count].
  std::string serialize() const;

  size_t get_bucket_count() const;
  size_t get_bucket_index(Term term) const { return term & (get_bucket_count() - 1); }

  /// Ascending.
  std::vector<RowId> keys;
  std::vector<uint16_t> term_counts;
};

class Bucket {
 public:
  struct Entry {
    Term term;
    /// The term's postings end at this index, and start where those of the previous entry end.
    uint64_t end;
  };

  Bucket() = default;
  /// Throws a FormatError if `bytes` is not the result of `serialize` for `row_count` rows.
  static Bucket parse(std::string_view bytes, size_t row_count);
  /// Layout: uint64 entry_count, Entry entries[entry_count], Posting postings[].
  std::string serialize() const;

  /// Zeroes the postings of the marked rows, and each term that has no others. The serialized size
  /// stays the same, so SQLite rewrites only the pages that differ. Returns whether any changed.
  bool erase_rows(const std::vector<bool>& is_erased);
  /// Drops the postings and terms that `erase_rows` has zeroed.
  void remove_erased_postings();

  /// By ascending term, apart from erased ones.
  std::vector<Entry> entries;
  std::vector<Posting> postings;
};

class PostingsBuilder {
 public:
  /// Keys must ascend, for at most RowTable::kMaxRowCount rows.
  void add_row(RowId key, std::span<const Term> terms);
  /// Returns `rows().get_bucket_count()` buckets.
  std::vector<Bucket> build_buckets() const;

  const RowTable& rows() const { return rows_; }

 private:
  /// A slot of a hash table with linear probing.
  struct TermSlot {
    Term term;
    /// Consecutive from 1. 0 marks an empty slot.
    uint32_t term_id;
    /// The term's latest posting, as an index into `postings_`.
    uint32_t posting_index;
  };
  struct UnsortedPosting {
    uint32_t term_id;
    Posting posting;
  };

  /// Adds `terms` to the last row, whose postings start at `first_index`.
  void add_terms(std::span<const Term> terms, uint32_t first_index);
  TermSlot& find_slot(Term term);
  void grow_slots();

  RowTable rows_;
  std::vector<TermSlot> slots_ = std::vector<TermSlot>(256);
  uint32_t distinct_term_count_ = 0;
  /// In row order.
  Buffer<UnsortedPosting> postings_;
};

}  // namespace gnomon::keywords
