#pragma once

#include <cstddef>
#include <string_view>

namespace gnomon::extractors::pdf {

/// Whether `size` bytes at `offset` of the unencrypted PDF `file` are all the data of a stream that
/// can hold text, and that data is invalid for the stream's filters.
bool is_corrupt_text_stream(std::string_view file, size_t offset, size_t size);

}  // namespace gnomon::extractors::pdf
