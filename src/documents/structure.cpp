#include "documents/structure.h"

#include <algorithm>
#include <utility>

namespace gnomon::documents {
namespace {

/// These bound the memory of heading paths, which repeat their ancestors.
constexpr size_t kMaxTitleSize = 120;
constexpr size_t kMaxHeadingDepth = 8;
constexpr std::string_view kBlockWhitespace = " \t\r\n\f\v";

}  // namespace

std::string normalize_title(std::string_view title) {
  std::string normalized;
  bool has_pending_space = false;
  for (const char byte : title) {
    if (kBlockWhitespace.find(byte) != std::string_view::npos) {
      has_pending_space = !normalized.empty();
      continue;
    }
    if (normalized.size() >= kMaxTitleSize && (byte & 0xC0) != 0x80) break;
    if (std::exchange(has_pending_space, false)) normalized += ' ';
    normalized += byte;
  }
  return normalized;
}

void HeadingStack::push_heading(size_t level, std::string_view title) {
  close_headings(level);
  std::string normalized = normalize_title(title);
  if (normalized.empty()) return;
  if (entries_.size() == kMaxHeadingDepth) entries_.pop_back();
  entries_.push_back({level, std::move(normalized)});
}

void HeadingStack::close_headings(size_t min_level) {
  while (!entries_.empty() && entries_.back().level >= min_level) entries_.pop_back();
}

uint32_t HeadingStack::store_path(DocumentStructure& structure) const {
  if (entries_.empty()) return 0;
  std::string path;
  for (const Entry& entry : entries_)
    path.append(path.empty() ? "" : kHeadingSeparator).append(entry.title);
  if (structure.headings.back() != path) structure.headings.push_back(std::move(path));
  return static_cast<uint32_t>(structure.headings.size() - 1);
}

void StructuredTextBuilder::add_heading(size_t level, std::string_view text) {
  if (text.find_first_not_of(kBlockWhitespace) == text.npos) return;
  headings_.push_heading(level, text);
  add_block(BlockKind::kHeading, text);
}

void StructuredTextBuilder::add_block(BlockKind kind, std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlockWhitespace) + 1);
  if (text.empty()) return;
  // Code keeps the indentation of its first line.
  text.remove_prefix(text.find_first_not_of(kind == BlockKind::kCode ? "\r\n" : kBlockWhitespace));
  auto& [output, structure, omissions] = result_;
  if (!structure.blocks.empty()) {
    const bool is_next_row = kind == BlockKind::kTableRow && structure.blocks.back().kind == kind;
    output += is_next_row ? "\n" : "\n\n";
  }
  structure.blocks.push_back({output.size(), output.size() + text.size(), kind,
                              headings_.store_path(structure), page_, first_line_, last_line_});
  output += text;
}

size_t LineCounter::find_line(size_t offset) {
  line_ += std::ranges::count(text_.substr(offset_, offset - offset_), '\n');
  offset_ = offset;
  return line_;
}

}  // namespace gnomon::documents
