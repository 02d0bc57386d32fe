#pragma once

#include <optional>

#include "collection/metadata_filter.h"
#include "collection/snapshot.h"
#include "documents/path_globs.h"
#include "gnomon/collection.h"

namespace gnomon::collection {

/// A parsed DocumentFilter.
class PassageFilter {
 public:
  explicit PassageFilter(const DocumentFilter& filter);

  bool has_conditions() const { return where_.has_conditions() || under_ || globs_; }
  /// Returns the matching keys, which may include removed ones, or nullopt if there is no filter.
  std::optional<KeySet> evaluate(const ReadContext& context) const;

 private:
  KeySet evaluate_globs(const ReadContext& context) const;

  MetadataFilter where_;
  std::optional<std::vector<std::filesystem::path>> under_;
  std::optional<documents::PathGlobs> globs_;
  bool has_include_globs_;
};

}  // namespace gnomon::collection
