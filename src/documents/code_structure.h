#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "documents/structure.h"

namespace gnomon::documents {

/// Whether the name of `path` is that of a file in a programming language.
bool is_source_code(const std::filesystem::path& path);

/// Returns the unqualified names of the types and functions that `passage_text`, a fragment of the
/// file at `path`, defines. They are views of `passage_text`, in text order.
std::vector<std::string_view> find_defined_symbols(std::string_view passage_text,
                                                   const std::filesystem::path& path);

/// Returns the blocks of a source or configuration file, or nullopt for any other file. The blocks
/// cover all non-blank lines. Runs in linear time.
std::optional<DocumentStructure> parse_code_structure(std::string_view text,
                                                      const std::filesystem::path& path);

}  // namespace gnomon::documents
