#include "extractors/omissions.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "extractors/resource_limits.h"
#include "formats/text.h"

namespace gnomon::extractors {
namespace {

/// These bound the size of the message.
constexpr size_t kMaxOmissionGroupCount = 3;
constexpr size_t kMaxOmissionRangeCount = 10;
constexpr size_t kMaxOmissionCauseSize = 200;

}  // namespace

void OmissionList::add_part(std::string_view unit, size_t number, std::string_view cause) {
  cause = truncate_utf8(cause, kMaxOmissionCauseSize);
  auto group = std::ranges::find_if(
      groups_, [&](const Group& other) { return other.unit == unit && other.cause == cause; });
  if (group == groups_.end()) {
    if (groups_.size() == kMaxOmissionGroupCount) {
      ++unlisted_count_;
      return;
    }
    group = groups_.insert(group, {unit, std::string(cause)});
  }
  if (number == 0) return;
  if (!group->ranges.empty() && group->ranges.back().second + 1 == number) {
    group->ranges.back().second = number;
  } else if (group->ranges.size() < kMaxOmissionRangeCount) {
    group->ranges.emplace_back(number, number);
  } else {
    ++unlisted_count_;
  }
}

bool OmissionList::try_read_part(std::string_view unit, size_t number,
                                 FunctionRef<void()> read) try {
  read();
  return true;
} catch (const LimitExceeded&) {
  throw;
} catch (const FormatError& error) {
  add_part(unit, number, error.what());
  return false;
}

std::string OmissionList::format_group(const Group& group) {
  std::string numbers;
  for (const auto& [first, last] : group.ranges) {
    numbers += fmt::format("{} {}", numbers.empty() ? "" : ",", first);
    if (last != first) numbers += fmt::format("-{}", last);
  }
  const bool is_plural = numbers.find_first_of(",-") != numbers.npos;
  // A cause can quote bytes of the file that are not valid UTF-8.
  return fmt::format("{}{}{} ({})", group.unit, is_plural ? "s" : "", numbers,
                     escape_for_terminal(group.cause));
}

documents::StructuredText OmissionList::finish(documents::StructuredText document) const {
  if (groups_.empty()) return document;
  if (document.text.empty()) throw FormatError(groups_[0].cause);
  std::vector<std::string> descriptions(groups_.size());
  std::ranges::transform(groups_, descriptions.begin(), format_group);
  if (unlisted_count_ > 0) descriptions.push_back(fmt::format("and {} more", unlisted_count_));
  document.omissions = fmt::format("{}", fmt::join(descriptions, ", "));
  return document;
}

}  // namespace gnomon::extractors
