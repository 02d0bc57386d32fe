#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

/// Checks on arguments that have one element per row. `name` is the parameter name.
namespace gnomon::python {

/// Throws TypeError.
[[noreturn]] void throw_null_row(std::string_view name, size_t row);
/// Throws TypeError if `value`, the element at `row`, is None, NaN, pandas.NA or pandas.NaT.
void reject_null(nanobind::handle value, std::string_view name, size_t row);

/// Throws InvalidArgument unless `length` equals `first_length`, the length of row 0.
void check_row_length(std::string_view name, size_t row, size_t length, size_t first_length);

/// Returns whether `values` is a data frame or a table of pandas, Polars, pyarrow or `datasets`.
bool is_table(nanobind::handle values);
/// Throws TypeError for an argument that has several columns.
[[noreturn]] void throw_table_error(nanobind::handle values, std::string_view name);
/// Throws TypeError for a table or a mapping, since iterating over one does not yield its rows.
void reject_table_or_mapping(nanobind::handle values, std::string_view name);

/// Throws TypeError for a set. For an argument whose rows are paired with those of another.
void reject_set(nanobind::handle values, std::string_view name);

}  // namespace gnomon::python
