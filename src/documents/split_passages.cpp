#include "core/errors.h"
#include "documents/splitter.h"
#include "gnomon/passages.h"

namespace gnomon {

std::vector<Passage> split_passages(std::string_view document, const Embedder& embedder,
                                    const std::optional<std::string>& prefix, size_t max_length) {
  if (max_length > kMaxPassageLength)
    throw_error<InvalidArgument>("max_length is {}; expected at most {}", max_length,
                                 kMaxPassageLength);
  return documents::split_document(
      document, std::nullopt,
      {embedder, {.max_length = max_length, .prefix = prefix, .counts_text_alone = true}});
}

}  // namespace gnomon
