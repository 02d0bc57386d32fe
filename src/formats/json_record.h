#pragma once

#include <string>
#include <string_view>

#include "formats/json.h"

namespace gnomon {

/// Marks a record of Collection::export_records, whose metadata is its member "metadata".
inline constexpr std::string_view kExportVersionKey = "gnomon_export";

/// Parses JSON as Python and JavaScript write it: NaN and Infinity become null, and an escape of an
/// unpaired surrogate becomes U+FFFD. `location` prefixes every error message.
JsonDocument parse_json_record(std::string_view text, std::string_view location);

/// Makes the words in JSON source text searchable, without changing its line count: replaces each
/// \uXXXX escape by its character, and each escaped control character, such as \n, by a space.
void decode_string_escapes(std::string& text);

}  // namespace gnomon
