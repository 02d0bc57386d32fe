#pragma once

// Validation of the fields that several request types share.

#include <string_view>
#include <vector>

#include "gnomon/collection.h"
#include "support/json.h"

namespace gnomon::service {

/// Rejects a key that is repeated or not in `known_keys`, since ignoring it could change the
/// result.
void require_known_keys(Json request, const std::vector<std::string_view>& known_keys);

/// Checks the type of keys that clients send and that change no result.
void require_optional_strings(Json request, std::initializer_list<std::string_view> keys);

/// Rejects `input` unless it is an array of 1 to `max_size` elements.
void require_array(Json input, size_t max_size);

/// Returns `default_value` if `input` is null.
size_t parse_positive_integer(Json input, size_t default_value);

/// `input` is a string, or an array of 1 to `max_input_count` strings. The results point into its
/// JsonDocument.
std::vector<std::string_view> parse_texts(Json input, size_t max_input_count);

/// `input` is null, a string or an array of strings.
std::vector<std::string> parse_strings(Json input);

/// `input` is null or an array of paths.
PathFilter parse_path_filter(Json input);

/// Appends the numbers of the non-empty array `input` to `values`.
void append_vector(Json input, std::vector<float>& values);

/// Parses the keys of a search other than "query", "under" and "rerank".
QueryOptions parse_query_options(Json request, size_t max_k);

}  // namespace gnomon::service
