#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <exception>

#include "gnomon/error.h"
#include "support/text.h"

namespace gnomon::cli {
namespace {

void check_stdout_write(bool succeeded) {
  if (succeeded) return;
  const std::error_code error(errno, std::generic_category());
  throw FileError("cannot write standard output: " + error.message(), error);
}

/// Automatic wrapping is disabled meanwhile, since a wrapped line could not be redrawn.
void draw_progress_line(const std::string& text) {
  std::fputs(("\x1b[?7l" + text + "\x1b[?7h").c_str(), stderr);
}

std::string_view get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool is_color_enabled(std::FILE* stream) {
  return is_terminal(stream) && get_environment_variable("NO_COLOR").empty() &&
         get_environment_variable("TERM") != "dumb";
}

std::optional<size_t> get_column_count(std::FILE* stream) {
  winsize size{};
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

std::string format_list_entry(std::string_view path, bool uses_null_terminator) {
  if (!uses_null_terminator) return escape_for_terminal(path) + '\n';
  return (is_terminal(stdout) ? escape_for_terminal(path) : std::string(path)) + '\0';
}

void write_stdout(std::string_view text) {
  check_stdout_write(std::fwrite(text.data(), 1, text.size(), stdout) == text.size());
}

void flush_stdout() { check_stdout_write(std::fflush(stdout) == 0); }

void write_records(size_t record_count, size_t thread_count,
                   FunctionRef<void(size_t, std::string&)> append_record) {
  constexpr size_t kBlockSize = 128;
  constexpr size_t kChunkSize = 128 * kBlockSize;
  struct FormattedBlock {
    std::string text;
    std::exception_ptr error;
  };
  for (size_t chunk_begin = 0; chunk_begin < record_count; chunk_begin += kChunkSize) {
    std::array<FormattedBlock, kChunkSize / kBlockSize> blocks;
    const auto format_block = [&](IndexRange range, size_t /*worker*/) {
      FormattedBlock& block = blocks[range.begin / kBlockSize];
      std::string text;
      try {
        for (size_t i = range.begin; i < range.end; ++i) append_record(chunk_begin + i, text);
      } catch (...) {
        block.error = std::current_exception();
      }
      block.text = std::move(text);
    };
    parallel_for_blocks(std::min(record_count - chunk_begin, kChunkSize), kBlockSize,
                        resolve_thread_count(thread_count), format_block);
    for (const auto& [text, error] : blocks) {
      if (error) std::rethrow_exception(error);
      write_stdout(text);
    }
  }
  flush_stdout();
}

void print_diagnostic(std::string_view message) {
  std::fputs(("gnomon: " + escape_for_terminal(message) + '\n').c_str(), stderr);
}

TerminalProgressBar::TerminalProgressBar()
    : ProgressBar(is_terminal(stderr) ? draw_progress_line : nullptr) {}

}  // namespace gnomon::cli
