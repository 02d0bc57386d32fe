#pragma once

#include <vector>

#include "core/files.h"
#include "search/io/index_layout.h"
#include "search/ivf/ivf_index.h"

/// Serialization of an IvfIndex as the tensor "ivf" of an index file.
namespace gnomon::search {

/// Returns the tensor's size in bytes.
size_t get_ivf_size(const ivf::IvfIndex& index);

/// Writes the tensor at `offset`. The file's segments are the rows of `views`, and `index`
/// must have no other rows. `header_checksum` ties the tensor to the file's rows.
void write_ivf(const ivf::IvfIndex& index, const SegmentViews& views,
               std::string_view header_checksum, AtomicFile& file, size_t offset);

/// `views` are the segments of `file`. Returns an empty index if the tensor is missing, corrupt or
/// of another version.
ivf::IvfIndex read_ivf(const IndexLayout& file, const SegmentViews& views);

}  // namespace gnomon::search
