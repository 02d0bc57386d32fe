#pragma once

#include <string>
#include <string_view>

#include "documents/extractor.h"

/// The stored form of the columns `record_fields`: the options `id_field`, `text_fields` and
/// `encoding`. An empty string means that none is set.
namespace gnomon::collection {

/// For a version 1 file that did not record its fields.
inline constexpr std::string_view kUnknownRecordFields = "null";

documents::ReadOptions parse_record_fields(const std::string& serialized);
std::string serialize_record_fields(const documents::ReadOptions& fields);
/// Takes each option from `preferred` if it is set there, and otherwise from `fallback`.
std::string merge_record_fields(const std::string& preferred, const std::string& fallback);

}  // namespace gnomon::collection
