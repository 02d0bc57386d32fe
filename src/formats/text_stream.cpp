#include "formats/text_stream.h"

#include <simdutf.h>
#include <unicode/ucnv.h>

#include "core/errors.h"
#include "formats/text.h"
#include "gnomon/text_reader.h"

namespace gnomon {
namespace {

constexpr std::string_view kBomEncodings = "UTF-8 UTF-16LE UTF-16BE UTF-32LE UTF-32BE";

/// With `allows_nul_runs`, a file is still binary if it has a NUL in this prefix, or exceeds either
/// count.
constexpr size_t kNulFreePrefixSize = 512;
constexpr size_t kMaxNulRunCount = 16;
constexpr size_t kMaxNulCount = size_t{64} << 10;
/// `check_encoding` reads this many bytes past the first chunk that is not ASCII.
constexpr size_t kMaxEncodingLookaheadSize = size_t{1} << 20;

/// Whether the specification of the format makes UTF-8 its default encoding.
bool is_utf8_format(std::string_view extension) {
  return is_json_extension(extension) || extension == ".toml" || extension == ".yaml" ||
         extension == ".yml" || extension == ".xml";
}

}  // namespace

TextStream::TextStream(const std::filesystem::path& path, TextStreamOptions options)
    : file_(path), options_(std::move(options)) {
  read_first_chunk();
}

TextStream::TextStream(int descriptor, const std::filesystem::path& path, TextStreamOptions options)
    : file_(descriptor, path), options_(std::move(options)) {
  read_first_chunk();
}

void TextStream::read_first_chunk() {
  if (options_.encoding) validate_encoding(*options_.encoding);
  file_.read_chunk(buffer_);
  int32_t bom_size = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* bom_encoding = ucnv_detectUnicodeSignature(
      buffer_.data(), static_cast<int32_t>(buffer_.size()), &bom_size, &status);
  // ICU also reports rare signatures, such as that of UTF-7, which is ordinary ASCII text.
  if (bom_encoding != nullptr && kBomEncodings.find(bom_encoding) != kBomEncodings.npos) {
    options_.encoding = bom_encoding;
    options_.has_encoding_option = false;
    is_encoding_checked_ = true;
    offset_ = bom_size;
  }
  if (options_.encoding && decoder_.emplace(*options_.encoding).is_utf8()) decoder_.reset();
  if (decoder_) {
    encoded_chunk_.append(get_lookahead());
    buffer_.clear();
    offset_ = 0;
    if (!encoded_chunk_.empty()) decode_chunk();
  }
  replace_nul_runs(offset_);
  const std::string_view text = get_lookahead();
  if (text.find('\n') == text.npos && text.substr(0, text.size() - 1).find('\r') != text.npos)
    line_terminator_ = '\r';
}

void TextStream::decode_chunk() {
  if (!is_encoding_checked_) check_encoding();
  const std::string_view chunk(encoded_chunk_.data(), encoded_chunk_.size());
  if (decoder_) {
    decoder_->decode_chunk(chunk, buffer_);
  } else {
    buffer_.append(chunk);
  }
}

void TextStream::check_encoding() {
  const auto get_bytes = [&] {
    return std::string_view(encoded_chunk_.data(), encoded_chunk_.size());
  };
  if (decoder_->is_ascii_compatible() && simdutf::validate_ascii(get_bytes())) return;
  is_encoding_checked_ = true;
  const size_t max_size = encoded_chunk_.size() + kMaxEncodingLookaheadSize;
  for (bool is_complete = false;; is_complete = !file_.read_chunk(encoded_chunk_)) {
    if (!decoder_->conflicts_with_utf8(get_bytes(), is_complete)) return;
    if (is_complete || encoded_chunk_.size() >= max_size) break;
  }
  if (!options_.is_json && !is_utf8_format(get_format_extension(file_.name())))
    throw_error<FormatError>("{}: {}", file_.name(),
                             describe_encoding_conflict(*options_.encoding));
  decoder_.reset();
  options_.encoding.reset();
  options_.has_encoding_option = false;
}

bool TextStream::fill_buffer() {
  check_line_size(get_lookahead().size());
  if (offset_ > 0) {
    buffer_.set_end(std::copy(buffer_.begin() + offset_, buffer_.end(), buffer_.begin()));
    discarded_size_ += std::exchange(offset_, 0);
  }
  const size_t old_size = buffer_.size();
  while (!is_at_end_ && buffer_.size() == old_size) {
    encoded_chunk_.clear();
    is_at_end_ = !file_.read_chunk(decoder_ ? encoded_chunk_ : buffer_);
    if (decoder_) decode_chunk();
    replace_nul_runs(old_size);
  }
  return buffer_.size() > old_size;
}

/// Processes `buffer_` from the index `start`.
void TextStream::replace_nul_runs(size_t start) {
  const size_t first_nul = std::string_view(buffer_.data(), buffer_.size()).find('\0', start);
  if (first_nul != start) is_in_nul_run_ = false;
  if (first_nul == std::string_view::npos) return;
  if (!options_.allows_nul_runs || discarded_size_ + first_nul < kNulFreePrefixSize)
    reject_binary_file();
  char* output = buffer_.data() + first_nul;
  for (const char byte : std::span(output, buffer_.end())) {
    const bool is_nul = byte == '\0';
    if (!is_nul || !is_in_nul_run_) *output++ = is_nul ? ' ' : byte;
    nul_count_ += is_nul;
    nul_run_count_ += is_nul && !is_in_nul_run_;
    is_in_nul_run_ = is_nul;
  }
  buffer_.set_end(output);
  if (nul_count_ > kMaxNulCount || nul_run_count_ > kMaxNulRunCount) reject_binary_file();
}

void TextStream::reject_binary_file() const {
  throw_error<BinaryFile>("{} is binary, not text: it contains NUL bytes", file_.name());
}

void TextStream::check_line_size(size_t size) const {
  if (size <= options_.max_line_size) return;
  throw_error<FormatError>("{}:{}: the line is too long: {} bytes exceeds the limit of {} bytes",
                           file_.name(), next_line_number_, size, options_.max_line_size);
}

void TextStream::validate_text(std::string_view text) const {
  if (simdutf::validate_utf8(text)) return;
  if (nul_count_ > 0) reject_binary_file();
  text = text.substr(0, simdutf::validate_utf8_with_errors(text).count);
  throw_error<FormatError>("{}:{}: not valid {}{}", file_.name(),
                           line_number_ + std::ranges::count(text, line_terminator_),
                           options_.encoding.value_or("UTF-8"),
                           options_.has_encoding_option
                               ? "; set --encoding (encoding in a program) to the file's "
                                 "encoding, such as windows-1252"
                               : "");
}

int TextStream::peek_byte(size_t offset) {
  while (offset >= get_lookahead().size()) {
    if (!fill_buffer()) return kEnd;
  }
  return static_cast<unsigned char>(get_lookahead()[offset]);
}

size_t TextStream::find_byte(char byte, size_t offset, size_t max_offset) {
  do {
    const std::string_view text = get_lookahead();
    if (const size_t found = text.find(byte, offset); found != text.npos) return found;
    offset = text.size();
  } while (offset <= max_offset && fill_buffer());
  return offset;
}

size_t TextStream::skip_whitespace(size_t offset) {
  for (;; ++offset) {
    const int byte = peek_byte(offset);
    if (byte != ' ' && byte != '\t' && byte != '\r' && byte != '\n') return offset;
  }
}

std::optional<std::string_view> TextStream::read_line() {
  const size_t size = find_byte(line_terminator_, 0);
  check_line_size(size);
  line_number_ = next_line_number_++;
  const std::string_view text = get_lookahead();
  if (text.empty()) return std::nullopt;
  offset_ += std::min(size + 1, text.size());
  std::string_view line = text.substr(0, size);
  validate_text(line);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

std::string_view TextStream::consume(size_t size) {
  check_line_size(size);
  const std::string_view text = get_lookahead().substr(0, size);
  offset_ += text.size();
  line_number_ = next_line_number_;
  next_line_number_ += std::ranges::count(text, line_terminator_);
  validate_text(text);
  return text;
}

std::string TextStream::get_location() const {
  return fmt::format("{}:{}", file_.name(), line_number_);
}

}  // namespace gnomon
