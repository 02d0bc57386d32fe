#pragma once

#include <span>

#include "collection/connection.h"
#include "collection/key_set.h"
#include "core/function_ref.h"

namespace gnomon::collection {

/// Returns the part of `path` below `source`, or else its file name. Both are in stored form, which
/// stays the same when the collection moves. `source` is empty if it is unknown.
std::string_view get_path_in_source(std::string_view path, std::string_view source);

/// Calls `visit` with the terms of each passage in `keys`, in key order, on the calling thread.
///
/// The terms are those of the passage's text, of its heading, and of its file's name and two
/// nearest directories, scored together as one BM25 field. Only directories below the file's source
/// count, so the location of the indexed tree has no effect. A record has no path terms, since all
/// records of a file would share them.
///
/// Caches and removals rely on the terms of a key never changing. Writer therefore gives a document
/// new keys before it changes the document's file or that file's source.
void read_passage_terms(Connection& connection, KeyRange keys,
                        FunctionRef<void(RowId key, std::span<const keywords::Term>)> visit,
                        size_t thread_count = 1);

}  // namespace gnomon::collection
