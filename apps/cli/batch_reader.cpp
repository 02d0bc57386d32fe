#include "cli/batch_reader.h"

#include <fmt/format.h>
#include <unistd.h>

#include "gnomon/error.h"

namespace gnomon::cli {
namespace {

constexpr size_t kMaxBatchSize = 8192;
constexpr size_t kMaxBatchBytes = size_t{8} << 20;

}  // namespace

BatchReader::BatchReader(const std::filesystem::path& input, const TextReader::Options& options,
                         bool is_interactive)
    : input_name_(input == "-" ? "standard input" : input.native()),
      reader_(input, options),
      max_batch_size_(
          is_interactive || (input == "-" && isatty(STDIN_FILENO) != 0) ? 1 : kMaxBatchSize) {
  storage_.reserve(kMaxBatchBytes);  // `texts` points into it, so it must not reallocate.
  if (!read_batch()) throw InvalidArgument(input_name_ + " is empty");
}

bool BatchReader::read_batch() {
  batch_offset_ += texts.size();
  texts.clear();
  storage_.clear();
  for (batch_bytes_ = 0; texts.size() < max_batch_size_ && batch_bytes_ < kMaxBatchBytes;) {
    const auto text = reader_.next();
    if (!text) break;
    const size_t offset = batch_bytes_;
    batch_bytes_ += text->size();
    // The last text is unbounded, so it is not copied. It stays valid until the next read.
    texts.push_back(batch_bytes_ < kMaxBatchBytes
                        ? std::string_view(storage_.append(*text)).substr(offset)
                        : *text);
  }
  return !texts.empty();
}

size_t BatchReader::estimate_input_bytes() const {
  return texts.size() == kMaxBatchSize ? SIZE_MAX : batch_bytes_;
}

std::string BatchReader::format_location(size_t index) const {
  return fmt::format("{}:{}", input_name_, batch_offset_ + index + 1);
}

}  // namespace gnomon::cli
