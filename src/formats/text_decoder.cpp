#include "formats/text_decoder.h"

#include <simdutf.h>
#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>

#include <algorithm>

#include "core/errors.h"
#include "gnomon/text_reader.h"

namespace gnomon {
namespace {

/// The UTF-8 converter replaces the unpaired surrogate with its substitution byte.
void write_unpaired_surrogate(const void* /*context*/, UConverterToUnicodeArgs* arguments,
                              const char* /*bytes*/, int32_t /*size*/,
                              UConverterCallbackReason reason, UErrorCode* status) {
  if (reason > UCNV_IRREGULAR) return;
  constexpr UChar kLowSurrogate = 0xDC00;
  *status = U_ZERO_ERROR;
  ucnv_cbToUWriteUChars(arguments, &kLowSurrogate, 1, 0, status);
}

}  // namespace

TextDecoder::Converter TextDecoder::open_converter(const std::string& encoding) {
  UErrorCode status = U_ZERO_ERROR;
  // ucnv_open treats an empty name as the locale's encoding, and an unknown one as a file name.
  const bool is_known =
      encoding.find('\0') == encoding.npos && ucnv_countAliases(encoding.c_str(), &status) > 0;
  Converter converter(is_known ? ucnv_open(encoding.c_str(), &status) : nullptr, ucnv_close);
  if (converter) return converter;
  throw_error<InvalidArgument>(
      "unknown encoding {:?}; expected a name such as windows-1252, shift_jis or utf-16le",
      encoding);
}

TextDecoder::TextDecoder(const std::string& encoding)
    : source_(open_converter(encoding)), target_(open_converter("UTF-8")) {
  UErrorCode status = U_ZERO_ERROR;
  ucnv_setToUCallBack(source_.get(), write_unpaired_surrogate, nullptr, nullptr, nullptr, &status);
  ucnv_setSubstChars(target_.get(), "\xFF", 1, &status);
  UChar decoded[2] = {};
  UErrorCode probe_status = U_ZERO_ERROR;
  ucnv_toUChars(source_.get(), decoded, std::size(decoded), "a", 1, &probe_status);
  ucnv_reset(source_.get());
  is_ascii_compatible_ = decoded[0] == u'a';
}

bool TextDecoder::conflicts_with_utf8(std::string_view bytes, bool is_complete) const {
  if (is_utf8() || bytes.empty()) return false;
  if (is_ascii_compatible_ ? simdutf::validate_ascii(bytes) : bytes.find('\0') != bytes.npos)
    return false;
  const std::string_view rest = bytes.substr(simdutf::validate_utf8_with_errors(bytes).count);
  constexpr size_t kMaxTruncatedSize = 3;
  return rest.size() <= (is_complete ? 0 : kMaxTruncatedSize) &&
         std::ranges::all_of(rest, [](unsigned char byte) { return byte >= 0x80; });
}

bool TextDecoder::is_utf8() const { return ucnv_getType(source_.get()) == UCNV_UTF8; }

void TextDecoder::decode_chunk(std::string_view chunk, Buffer<char>& output) {
  constexpr size_t kOutputStepSize = size_t{64} << 10;
  constexpr size_t kPivotSize = 1024;
  UChar pivot[kPivotSize];
  UChar* pivot_source = pivot;
  UChar* pivot_target = pivot;
  const char* source = chunk.empty() ? "" : chunk.data();
  const char* const source_end = source + chunk.size();
  UErrorCode status = U_ZERO_ERROR;
  do {
    status = U_ZERO_ERROR;
    char* target = output.prepare_append(kOutputStepSize);
    ucnv_convertEx(target_.get(), source_.get(), &target, target + kOutputStepSize, &source,
                   source_end, pivot, &pivot_source, &pivot_target, pivot + kPivotSize,
                   /*reset=*/0, /*flush=*/static_cast<UBool>(chunk.empty()), &status);
    output.set_end(target);
  } while (status == U_BUFFER_OVERFLOW_ERROR);
  if (status > U_ZERO_ERROR) output.push_back('\xFF');
}

std::string describe_encoding_conflict(std::string_view encoding) {
  return fmt::format(
      "ambiguous encoding: the file is valid UTF-8, but --encoding (encoding in a program) is {0}; "
      "read this file with --encoding utf-8, or convert it to UTF-8 if it is {0}",
      encoding);
}

void validate_encoding(const std::string& encoding) { const TextDecoder decoder(encoding); }

}  // namespace gnomon
