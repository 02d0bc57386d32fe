#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gnomon/text_reader.h"

namespace gnomon::cli {

/// Reads texts in batches that are bounded in text count and in bytes.
class BatchReader {
 public:
  /// Reads the first batch, and throws InvalidArgument if `input` is empty. The batch size is 1 if
  /// `is_interactive` is set or `input` is a terminal, so that each line is processed immediately.
  BatchReader(const std::filesystem::path& input, const TextReader::Options& options,
              bool is_interactive = false);

  /// Replaces `texts` with the next batch. Returns false at the end of the input.
  bool read_batch();
  /// Returns the size of the current batch, or SIZE_MAX if it has the maximum text count.
  size_t estimate_input_bytes() const;
  /// Returns "FILE:LINE" for `texts[index]`, assuming one text per line.
  std::string format_location(size_t index) const;

  std::vector<std::string_view> texts;

 private:
  std::string input_name_;
  TextReader reader_;
  size_t max_batch_size_;
  /// The index of `texts[0]` in the input.
  size_t batch_offset_ = 0;
  size_t batch_bytes_ = 0;
  std::string storage_;
};

}  // namespace gnomon::cli
