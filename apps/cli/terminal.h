#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "support/parallel.h"
#include "support/progress_bar.h"

namespace gnomon::cli {

bool is_terminal(std::FILE* stream);
/// Whether `stream` is a terminal, TERM is not "dumb", and NO_COLOR is unset or empty.
bool is_color_enabled(std::FILE* stream);
/// Returns nullopt unless `stream` is a terminal with a known size.
std::optional<size_t> get_column_count(std::FILE* stream);
/// Returns `path` as an element of a list for xargs. Unless it is NUL-terminated and standard
/// output is not a terminal, it is escaped.
std::string format_list_entry(std::string_view path, bool uses_null_terminator);
/// These two throw FileError on failure.
void write_stdout(std::string_view text);
void flush_stdout();
/// Formats records in parallel with `append_record(index, output)`, writes them to standard output
/// in index order, and flushes it. If several records throw, the lowest index is rethrown.
void write_records(size_t record_count, size_t thread_count,
                   FunctionRef<void(size_t, std::string&)> append_record);
/// Writes "gnomon: MESSAGE" to standard error.
void print_diagnostic(std::string_view message);

/// Draws to standard error if it is a terminal, and is otherwise disabled.
struct TerminalProgressBar : ProgressBar {
  TerminalProgressBar();
};

}  // namespace gnomon::cli
