#include "documents/splitter.h"

#include <algorithm>
#include <span>

#include "core/bytes.h"
#include "documents/ascii.h"
#include "documents/block_splitter.h"
#include "documents/nontext.h"
#include "documents/text_boundaries.h"
#include "documents/text_structure.h"
#include "tokenizer/unicode.h"

namespace gnomon::documents {
namespace {

/// A shorter paragraph or definition has too little context, and is packed with its neighbors.
constexpr int kMinPassageTokenCount = 48;
/// Shorter code, such as the first line of a class, is packed even with a long definition.
constexpr int kMinCodePassageTokenCount = 16;
/// In a run of table rows or short definitions, the mean distance in tokens between the blocks that
/// end a passage. A hash of the block decides, so that an insertion does not move later boundaries.
constexpr int kMeanBoundaryDistance = 96;

/// A shorter part of a block is kept even if it is only punctuation, such as an ellipsis.
constexpr size_t kMinSeparatorPartSize = 16;

/// A block, or a part of one between blobs.
struct Segment {
  std::string_view text;
  const BlockSpan* block;
  /// Whether a page break or dropped text precedes it.
  bool starts_passage = false;
  /// For a row of a pipe table, the column names.
  std::string_view table_header = {};

  BlockKind kind() const { return block->kind; }
};
using Segments = std::span<const Segment>;

std::string_view join_views(std::string_view first, std::string_view last) {
  return {first.data(), last.data() + last.size()};
}

std::string_view get_text(Segments segments) {
  return join_views(segments.front().text, segments.back().text);
}

std::vector<Segment> find_segments(std::string_view text, const DocumentStructure& structure) {
  std::vector<Segment> segments;
  segments.reserve(structure.blocks.size());
  const auto add_segment = [&](std::string_view part, const BlockSpan& block,
                               std::string_view table_header) {
    part = trim_block(part, block.kind);
    if (part.empty() || (block.kind != BlockKind::kTableRow && is_separator(part))) return;
    const bool starts_passage =
        segments.empty() || segments.back().block->page != block.page ||
        !trim_unicode_whitespace({segments.back().text.end(), part.begin()}).empty();
    segments.push_back({part, &block, starts_passage, table_header});
  };
  std::string_view table_header;
  for (const BlockSpan& block : structure.blocks) {
    std::string_view rest = text.substr(block.begin, block.end - block.begin);
    const bool is_row = block.kind == BlockKind::kTableRow;
    const std::string_view new_header = is_row ? find_table_header(rest) : "";
    if (!is_row || rest.find('\n') != rest.npos) table_header = {};
    while (const std::optional<std::string_view> blob = find_blob(rest)) {
      add_segment({rest.begin(), blob->begin()}, block, table_header);
      rest = {blob->end(), rest.end()};
    }
    add_segment(rest, block, table_header);
    if (!new_header.empty()) table_header = new_header;
  }
  return segments;
}

/// Whether `segment` only ends enclosing definitions, as "}" and "end" do.
bool is_closing_code(const Segment& segment) {
  constexpr size_t kMaxClosingSize = 80;
  if (segment.kind() != BlockKind::kCode || segment.text.size() > kMaxClosingSize) return false;
  const std::string_view content = skip_characters(segment.text, " \t");
  return content.starts_with('}') || content == "end";
}

bool is_path_prefix(std::string_view prefix, std::string_view path) {
  return consume_prefix(path, prefix) && (path.empty() || path.starts_with(kHeadingSeparator));
}

/// Returns "A > f, g" for "A > f" and "A > g".
std::string merge_heading_paths(std::span<const std::string_view> paths) {
  std::string merged(paths.front());
  size_t shared_size = merged.size();
  for (const std::string_view path : paths.subspan(1)) {
    const auto mismatch = std::ranges::mismatch(path, paths.front().substr(0, shared_size));
    const size_t offset = std::string_view(path.begin(), mismatch.in1).rfind(kHeadingSeparator);
    shared_size = offset == path.npos ? 0 : offset + kHeadingSeparator.size();
  }
  for (const std::string_view path : paths.subspan(1))
    merged.append(", ").append(path.substr(shared_size));
  return merged;
}

class PassagePacker {
 public:
  PassagePacker(std::string_view text, const DocumentStructure& structure, TokenBudget& budget)
      : text_(text),
        structure_(structure),
        budget_(budget),
        min_token_count_(std::min(kMinPassageTokenCount, budget.capacity() / 2)),
        line_counter_(text) {}

  std::vector<Passage> pack_segments(Segments segments) {
    while (!segments.empty()) segments = segments.subspan(pack_next_passage(segments));
    return std::move(passages_);
  }

 private:
  /// The leading segments that are selected for a passage.
  struct Selection {
    size_t size = 1;
    /// An estimate, without the heading.
    int token_count = 0;
    bool has_only_headings = false;
    /// Whether only closing code may follow.
    bool is_complete = false;
    /// Whether the last segment is split if the selection does not fit.
    bool splits_last = false;
  };

  const std::string& get_path(const Segment& segment) const {
    return structure_.headings[segment.block->heading_index];
  }

  /// Names the innermost sections or symbols of `segments`, and the columns of a continued table.
  TokenBudget::Heading make_heading(Segments segments) {
    std::vector<std::string_view> paths;
    for (const Segment& segment : segments) {
      const std::string_view path = get_path(segment);
      if (segment.kind() == BlockKind::kHeading && &segment != &segments.back()) continue;
      if (path.empty() || (!paths.empty() && is_path_prefix(path, paths.back()))) continue;
      if (!paths.empty() && is_path_prefix(paths.back(), path)) paths.pop_back();
      paths.push_back(path);
    }
    std::string heading = paths.empty() ? "" : merge_heading_paths(paths);
    if (const std::string_view header = segments.front().table_header; !header.empty())
      heading.append(heading.empty() ? "" : kHeadingSeparator).append(normalize_title(header));
    return budget_.shorten_heading(heading);
  }

  /// Whether `next` may follow `selection`, which ends with `last`, whatever its own length.
  bool can_append(const Selection& selection, const Segment& last, const Segment& next) const {
    if (next.starts_passage) return false;
    if (selection.has_only_headings || is_closing_code(next)) return true;
    if (selection.is_complete || next.kind() == BlockKind::kHeading) return false;
    const bool is_same_kind = next.kind() == last.kind();
    if (is_same_kind && next.kind() == BlockKind::kCode) return true;
    return get_path(next) == get_path(last) &&
           (is_same_kind || selection.token_count < min_token_count_);
  }

  /// Whether `segments[index]` is a short last paragraph of its section. Alone, it would match a
  /// query by little but its heading.
  bool is_short_section_end(Segments segments, size_t index) const {
    constexpr size_t kMaxShortParagraphSize = 100;
    const Segment& segment = segments[index];
    return segment.kind() == BlockKind::kProse && segment.text.size() <= kMaxShortParagraphSize &&
           !segment.starts_passage && !get_path(segment).empty() &&
           get_path(segment) == get_path(segments[index - 1]) &&
           (index + 1 == segments.size() || segments[index + 1].kind() == BlockKind::kHeading);
  }

  /// Whether a passage that is long enough ends after `segment`.
  bool ends_passage(const Segment& segment, int token_count) const {
    if (segment.kind() == BlockKind::kHeading) return false;
    if (segment.kind() == BlockKind::kProse) return true;
    if (segment.kind() == BlockKind::kCode && !get_path(segment).empty() &&
        token_count >= min_token_count_)
      return true;
    return static_cast<int>(hash_bytes(segment.text) % kMeanBoundaryDistance) < token_count;
  }

  /// Whether `selection` ends inside a table whose other rows probably fit as well.
  static bool can_fit_rest_of_table(Segments segments, const Selection& selection, int capacity) {
    const size_t max_size = get_text(segments.first(selection.size)).size() *
                            std::max(capacity, 0) / std::max(selection.token_count, 1);
    size_t size = selection.size - 1;
    for (; size < segments.size() && segments[size].kind() == BlockKind::kTableRow; ++size) {
      if (get_text(segments.first(size + 1)).size() > max_size) return false;
    }
    return size > selection.size;
  }

  /// `first_count` is the token count of the first segment, and `capacity` excludes the heading.
  Selection select_segments(Segments segments, int first_count, int capacity) {
    Selection selection{.token_count = first_count,
                        .has_only_headings = segments[0].kind() == BlockKind::kHeading};
    for (int count = first_count; selection.size < segments.size(); ++selection.size) {
      const Segment& last = segments[selection.size - 1];
      const Segment& next = segments[selection.size];
      selection.is_complete |= selection.token_count >= min_token_count_ &&
                               ends_passage(last, count) &&
                               !can_fit_rest_of_table(segments, selection, capacity);
      if (selection.token_count > capacity ||
          !(can_append(selection, last, next) || is_short_section_end(segments, selection.size)))
        break;
      count = std::max(budget_.count_tokens("", {last.text.end(), next.text.end()}), 1);
      const bool is_long_definition = !selection.has_only_headings && count >= min_token_count_ &&
                                      get_path(next) != get_path(last) && !is_closing_code(next);
      if (is_long_definition && selection.token_count >= kMinCodePassageTokenCount) break;
      const bool is_overflow = selection.token_count + count > capacity;
      const bool is_split_paragraph =
          selection.has_only_headings && next.kind() == BlockKind::kProse;
      selection.splits_last = 2 * selection.token_count <= capacity &&
                              (is_split_paragraph || (is_overflow && !fits_alone(next)));
      if (is_overflow && !selection.splits_last) break;
      selection.token_count += count;
      selection.has_only_headings &= next.kind() == BlockKind::kHeading;
    }
    return selection;
  }

  bool fits_alone(const Segment& segment) {
    return budget_.count_tokens(make_heading({&segment, 1}).text, segment.text) <=
           budget_.capacity();
  }

  /// Returns the number of leading `segments` that it consumed.
  size_t pack_next_passage(Segments segments) {
    const TokenBudget::Heading first_heading = make_heading(segments.first(1));
    const int first_count = budget_.count_tokens(first_heading.text, segments[0].text);
    const Selection selection = select_segments(segments, first_count - first_heading.token_count,
                                                budget_.capacity() - first_heading.token_count);
    // Token counts are not additive, so the selection is measured as a whole.
    for (size_t size = selection.size; size > 1; --size) {
      const Segments selected = segments.first(size);
      TokenBudget::Heading heading = make_heading(selected);
      if (budget_.count_tokens(heading.text, get_text(selected)) <= budget_.capacity()) {
        add_passage(get_text(selected), std::move(heading.text), selected);
        return size;
      }
      if (selection.splits_last && size == selection.size) return split_segment(segments, size - 1);
    }
    if (first_count > budget_.capacity()) return split_segment(segments, 0);
    add_passage(segments[0].text, first_heading.text, segments.first(1));
    return 1;
  }

  /// Splits `segments[index]`, with the segments before it and the closing code after it. Returns
  /// their number.
  size_t split_segment(Segments segments, size_t index) {
    size_t size = index + 1;
    while (size < segments.size() && !segments[size].starts_passage &&
           is_closing_code(segments[size]))
      ++size;
    const Segments selected = segments.first(size);
    const TokenBudget::Heading heading = make_heading(segments.subspan(index, 1));
    OversizedBlock block{get_text(selected), segments[index].kind()};
    if (index > 0) {
      block.introduction_size = get_text(segments.first(index)).size();
      block.follows_heading = segments[index - 1].kind() == BlockKind::kHeading;
    }
    Segments sources = selected;
    for (const BlockPart& part : split_block(block, heading, budget_)) {
      if (part.text.size() < kMinSeparatorPartSize || !is_separator(part.text))
        add_passage(part.text, part.has_heading ? heading.text : "", sources);
      sources = selected.subspan(index);
    }
    return size;
  }

  void add_passage(std::string_view text, std::string heading, Segments sources) {
    const size_t begin = text.data() - text_.data();
    const BlockSpan& first_block = *sources.front().block;
    Passage passage{std::string(text), first_block.first_line,
                    std::max(first_block.last_line, sources.back().block->last_line),
                    first_block.page, std::move(heading)};
    if (first_block.first_line == 0) {
      passage.first_line = line_counter_.find_line(begin);
      passage.last_line = line_counter_.find_line(begin + text.size());
    }
    passages_.push_back(std::move(passage));
  }

  std::string_view text_;
  const DocumentStructure& structure_;
  TokenBudget& budget_;
  int min_token_count_;
  LineCounter line_counter_;
  std::vector<Passage> passages_;
};

std::vector<Passage> pack_blocks(std::string_view text, const DocumentStructure& structure,
                                 TokenBudget& budget) {
  return PassagePacker(text, structure, budget).pack_segments(find_segments(text, structure));
}

/// Returns one passage from the start of `text`, unless it is blank.
std::vector<Passage> make_leading_passage(std::string_view text, const TokenBudget& budget) {
  const std::string_view content = trim_unicode_whitespace(text);
  if (content.empty()) return {};
  // The first part ends before this limit.
  const OversizedBlock block{content.substr(0, 2 * budget.get_max_text_size() + 1)};
  const std::string_view part = split_block(block, {}, budget).front().text;
  const size_t begin = part.data() - text.data();
  LineCounter line_counter(text);
  return {{std::string(part), line_counter.find_line(begin),
           line_counter.find_line(begin + part.size())}};
}

}  // namespace

std::vector<Passage> split_document(std::string_view text,
                                    const std::optional<DocumentStructure>& structure,
                                    TokenBudget budget) {
  if (structure) return pack_blocks(text, *structure, budget);
  std::vector<Passage> passages = pack_blocks(text, parse_text_structure(text), budget);
  // A record that is only a blob or a separator remains findable.
  if (passages.empty()) return make_leading_passage(text, budget);
  return passages;
}

std::vector<Passage> split_document(std::string_view text,
                                    const std::optional<DocumentStructure>& structure,
                                    const Embedder& embedder, size_t max_length) {
  return split_document(text, structure, {embedder, {.max_length = max_length}});
}

std::string format_embedding_input(const Passage& passage) {
  return join_heading_and_text(passage.heading, passage.text);
}

}  // namespace gnomon::documents
