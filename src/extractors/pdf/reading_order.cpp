// Most producers draw text in reading order, which also tells columns from table cells. That order
// is therefore kept, except where the geometry contradicts it.

#include <iterator>
#include <map>

#include "extractors/pdf/layout.h"

namespace gnomon::extractors::pdf {
namespace {

constexpr size_t kMaxColumnCount = 5;
constexpr size_t kMinColumnLineCount = 3;
constexpr float kMinColumnEms = 9;
constexpr size_t kMaxCutDepth = 8;

void move_lines(std::span<Line> source, std::vector<Line>& target) {
  std::ranges::move(source, std::back_inserter(target));
}

/// Narrows `gutter` to the part that `line` leaves empty. Returns false if too little remains.
bool narrow_gutter(const Line& line, Gap& gutter) {
  if (line.has_rtl_text) return false;
  const auto try_interval = [&](float left, float right) {
    const Gap overlap{0, std::max(left, gutter.left), std::min(right, gutter.right)};
    if (overlap.right - overlap.left < kMinGapEms * line.style.size) return false;
    gutter = overlap;
    return true;
  };
  return std::ranges::any_of(line.gaps,
                             [&](Gap gap) { return try_interval(gap.left, gap.right); }) ||
         try_interval(line.right, gutter.right) || try_interval(gutter.left, line.left);
}

struct Columns {
  std::vector<Line> left;
  std::vector<Line> right;
};

Columns split_at_gutter(std::span<const Line> lines, float x) {
  Columns columns;
  for (const Line& line : lines) {
    const auto gap =
        std::ranges::find_if(line.gaps, [&](Gap g) { return g.left < x && x < g.right; });
    if (gap == line.gaps.end()) {
      (line.left < x ? columns.left : columns.right).push_back(line);
      continue;
    }
    Line& left = columns.left.emplace_back(line);
    left.text.resize(gap->offset);
    left.gaps.resize(gap - line.gaps.begin());
    left.right = gap->left;
    Line& right = columns.right.emplace_back(line);
    right.text.erase(0, gap->offset + 1);
    right.gaps.assign(gap + 1, line.gaps.end());
    for (Gap& right_gap : right.gaps) right_gap.offset -= gap->offset + 1;
    right.left = gap->right;
  }
  return columns;
}

float get_column_width(std::span<const Line> lines) {
  return std::ranges::max_element(lines, {}, &Line::right)->right -
         std::ranges::min_element(lines, {}, &Line::left)->left;
}

/// Unlike table cells, most lines of a text column fill its width with words.
bool is_text_column(std::span<const Line> lines) {
  if (lines.size() < kMinColumnLineCount) return false;
  const float width = get_column_width(lines);
  const size_t full_count = std::ranges::count_if(lines, [&](const Line& line) {
    const size_t word_count = std::ranges::count(line.text, ' ') + 1;
    return !line.style.is_monospace && line.get_width() >= 0.7F * width &&
           line.get_width() >= kMinColumnEms * line.style.size * (line.gaps.size() + 1) &&
           (word_count >= 3 * (line.gaps.size() + 1) || line.text[0] >= 0x2E80);
  });
  return full_count >= 0.6 * lines.size();
}

/// Returns the first horizontal gap in `lines[0]`, or between it and a line beside it.
std::optional<Gap> find_gutter(std::span<const Line> lines) {
  const Line& first = lines[0];
  for (const Gap& gap : first.gaps)
    if (gap.left - first.left > 2 * first.style.size) return gap;
  if (lines.size() > 1 && std::abs(lines[1].baseline - first.baseline) < first.style.size) {
    if (lines[1].left > first.right) return Gap{0, first.right, lines[1].left};
    if (first.left > lines[1].right) return Gap{0, lines[1].right, first.left};
  }
  return std::nullopt;
}

/// Reorders text columns that are drawn row by row.
std::vector<Line> separate_columns(std::vector<Line> lines, size_t max_column_count) {
  if (max_column_count < 2) return lines;
  std::vector<Line> output;
  for (std::span<Line> rest = lines; !rest.empty();) {
    std::optional<Gap> gutter = find_gutter(rest);
    size_t count = 0;
    while (gutter && count < rest.size()) {
      const Line& line = rest[count];
      const float step = line.baseline - rest[count == 0 ? 0 : count - 1].baseline;
      if (step < -line.style.size || step > 4 * line.style.size || !narrow_gutter(line, *gutter))
        break;
      ++count;
    }
    Columns columns;
    if (count >= kMinColumnLineCount)
      columns = split_at_gutter(rest.first(count), (gutter->left + gutter->right) / 2);
    count = std::max<size_t>(count, 1);
    if (is_text_column(columns.left) && is_text_column(columns.right)) {
      move_lines(columns.left, output);
      columns.right = separate_columns(std::move(columns.right), max_column_count - 1);
      move_lines(columns.right, output);
    } else {
      move_lines(rest.first(count), output);
    }
    rest = rest.subspan(count);
  }
  return output;
}

/// Consecutive lines that proceed down one column.
struct Region {
  std::span<Line> lines;
  Box box;
};

std::vector<Region> group_regions(std::span<Line> lines) {
  std::vector<Region> regions;
  for (Line& line : lines) {
    const Box box = line.get_box();
    if (!regions.empty()) {
      auto& [region_lines, bounds] = regions.back();
      const float step_ems = (line.baseline - region_lines.back().baseline) / line.style.size;
      if (step_ems > -1.5F && step_ems < 8 && box.left < bounds.right && box.right > bounds.left) {
        region_lines = {region_lines.data(), region_lines.size() + 1};
        bounds = {std::min(bounds.left, box.left), std::max(bounds.right, box.right),
                  std::min(bounds.top, box.top), std::max(bounds.bottom, box.bottom)};
        continue;
      }
    }
    regions.push_back({{&line, 1}, box});
  }
  return regions;
}

enum class Axis { kDown, kRight, kLeft };

std::pair<float, float> project_box(const Box& box, Axis axis) {
  if (axis == Axis::kDown) return {box.top, box.bottom};
  return axis == Axis::kRight ? std::pair(box.left, box.right) : std::pair(-box.right, -box.left);
}

/// Returns the ranges of `regions` in their order along `axis`. A cut must cross no region, and
/// must separate only ranges that are contiguous in the content stream.
std::vector<std::span<const Region>> cut_regions(std::span<const Region> regions, Axis axis) {
  std::vector<const Region*> sorted;
  for (const Region& region : regions) sorted.push_back(&region);
  std::ranges::stable_sort(sorted, {},
                           [&](auto* region) { return project_box(region->box, axis).first; });
  std::vector<std::span<const Region>> ranges;
  for (size_t begin = 0, end = 0; begin < sorted.size(); begin = end) {
    const Region* first = sorted[begin];
    const Region* last = first;
    float extent = project_box(first->box, axis).second;
    const auto is_contiguous = [&] { return static_cast<size_t>(last - first) + 1 == end - begin; };
    for (end = begin + 1; end < sorted.size(); ++end) {
      const auto [start, stop] = project_box(sorted[end]->box, axis);
      if (start >= extent && is_contiguous()) break;
      extent = std::max(extent, stop);
      first = std::min(first, sorted[end]);
      last = std::max(last, sorted[end]);
    }
    if (!is_contiguous()) return {regions};
    ranges.emplace_back(first, last + 1);
  }
  return ranges;
}

/// A recursive XY-cut.
void append_regions(std::span<const Region> regions, Axis column_axis, size_t depth,
                    std::vector<Line>& output) {
  for (const Axis axis : {Axis::kDown, column_axis}) {
    if (regions.size() == 1 || depth == kMaxCutDepth) break;
    const auto ranges = cut_regions(regions, axis);
    if (ranges.size() == 1) continue;
    for (const auto range : ranges) append_regions(range, column_axis, depth + 1, output);
    return;
  }
  for (const Region& region : regions) move_lines(region.lines, output);
}

}  // namespace

void sort_in_reading_order(std::vector<Line>& lines) {
  const bool is_rtl_page = 2 * std::ranges::count_if(lines, &Line::is_rtl) > std::ssize(lines);
  std::map<int, std::vector<Line>> lines_by_direction;
  for (Line& line : lines) lines_by_direction[line.style.direction].push_back(std::move(line));
  lines.clear();
  for (auto& [direction, group] : lines_by_direction) {
    group = separate_columns(std::move(group), kMaxColumnCount);
    append_regions(group_regions(group), is_rtl_page ? Axis::kLeft : Axis::kRight, 0, lines);
  }
}

}  // namespace gnomon::extractors::pdf
