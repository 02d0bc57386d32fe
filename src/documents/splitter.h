#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "documents/structure.h"
#include "documents/token_budget.h"
#include "gnomon/passages.h"

namespace gnomon::documents {

/// Packs the blocks of `text` into passages. Without `structure`, the text is plain text or
/// Markdown. The document prompt and `format_embedding_input` of a passage together have at most
/// min(max_length, embedder.max_length()) tokens.
std::vector<Passage> split_document(std::string_view text,
                                    const std::optional<DocumentStructure>& structure,
                                    const Embedder& embedder, size_t max_length);
std::vector<Passage> split_document(std::string_view text,
                                    const std::optional<DocumentStructure>& structure,
                                    TokenBudget budget);

/// Returns the text that is embedded for `passage`. It depends only on `text` and `heading`, and
/// equals `text` if `heading` is empty.
std::string format_embedding_input(const Passage& passage);

}  // namespace gnomon::documents
