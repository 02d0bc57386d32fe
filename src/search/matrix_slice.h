#pragma once

#include "core/parallel.h"
#include "gnomon/matrix.h"

namespace gnomon::search {

inline MatrixView slice_rows(MatrixView matrix, IndexRange rows) {
  const size_t column_count = matrix.columns();
  return {matrix.values().subspan(rows.begin * column_count, rows.size() * column_count),
          column_count};
}

}  // namespace gnomon::search
