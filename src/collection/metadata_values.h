#pragma once

#include <compare>
#include <string>
#include <vector>

#include "formats/json.h"

/// The stored form of metadata in the table `metadata_values`.
namespace gnomon::collection {

/// Encodes a JSON value so that byte order is value order. The first byte is its type. Equal
/// numbers have equal encodings, and integers keep all their digits. An array or an object is
/// encoded as its type alone.
std::string encode_value(Json value);

/// Returns the field that a dotted filter key selects.
std::string encode_field(std::string_view key);

struct MetadataValue {
  std::string field;
  std::string value;
  auto operator<=>(const MetadataValue&) const = default;
};

/// Returns the distinct values of a JSON object, sorted. A nested member's field is its dotted
/// path, and the elements of an array have the array's field.
std::vector<MetadataValue> flatten_metadata(std::string_view metadata);

}  // namespace gnomon::collection
