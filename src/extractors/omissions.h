#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/function_ref.h"
#include "documents/structure.h"

namespace gnomon::extractors {

/// Collects the parts of a file that cannot be read, for `StructuredText::omissions`.
class OmissionList {
 public:
  /// `unit` is a string literal, such as "page". `number` is 1-based, or 0 for an unnumbered part.
  void add_part(std::string_view unit, size_t number, std::string_view cause);
  /// Calls `read`. If it throws a FormatError other than LimitExceeded, adds the part and returns
  /// false.
  bool try_read_part(std::string_view unit, size_t number, FunctionRef<void()> read);

  /// Sets `document.omissions`. Throws FormatError if a part was omitted and `document` is empty.
  documents::StructuredText finish(documents::StructuredText document) const;

 private:
  /// The parts that have the same unit and cause.
  struct Group {
    std::string_view unit;
    std::string cause;
    /// Inclusive ranges of part numbers.
    std::vector<std::pair<size_t, size_t>> ranges = {};
  };

  static std::string format_group(const Group& group);

  std::vector<Group> groups_;
  /// The parts that exceed the limits on groups and ranges.
  size_t unlisted_count_ = 0;
};

}  // namespace gnomon::extractors
