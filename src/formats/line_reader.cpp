#include "formats/text_stream.h"
#include "gnomon/text_reader.h"

namespace gnomon {

struct LineReader::State : TextStream {
  using TextStream::TextStream;
};

LineReader::LineReader(const std::filesystem::path& path, size_t max_line_size)
    : state_(std::make_unique<State>(
          path, TextStreamOptions{.has_encoding_option = false, .max_line_size = max_line_size})) {}

LineReader::LineReader(int descriptor, const std::filesystem::path& name, size_t max_line_size)
    : state_(std::make_unique<State>(
          descriptor, name,
          TextStreamOptions{.has_encoding_option = false, .max_line_size = max_line_size})) {}

LineReader::~LineReader() = default;

std::optional<std::string_view> LineReader::next() { return state_->read_line(); }

std::string LineReader::where() const { return state_->get_location(); }

}  // namespace gnomon
