#include "extractors/html_tokenizer.h"

#include <libxml/HTMLparser.h>
#include <libxml/SAX2.h>
#include <libxml/parserInternals.h>
#include <simdutf.h>

#include <algorithm>

#include "core/errors.h"
#include "documents/ascii.h"
#include "extractors/resource_limits.h"
#include "extractors/sax_callbacks.h"
#include "formats/text_decoder.h"

namespace gnomon::extractors {
namespace {

/// HUGE admits attributes over 10 MB, such as data URIs.
constexpr int kHtmlParserOptions =
    HTML_PARSE_HTML5 | HTML_PARSE_HUGE | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING;
constexpr size_t kCharsetPrescanSize = 16384;

bool has_unicode_bom(std::string_view bytes) {
  return bytes.starts_with("\xEF\xBB\xBF") || bytes.starts_with("\xFF\xFE") ||
         bytes.starts_with("\xFE\xFF");
}

/// Returns the encoding in the XML declaration of an XHTML file, which the HTML parser ignores.
std::optional<std::string> find_xml_encoding(std::string_view prefix) {
  if (!prefix.starts_with("<?xml")) return std::nullopt;
  prefix = prefix.substr(0, prefix.find("?>"));
  prefix.remove_prefix(std::min(prefix.find("encoding"), prefix.size()));
  if (!documents::consume_prefix(prefix, "encoding")) return std::nullopt;
  prefix = documents::skip_characters(prefix, " =\"'");
  const std::string name = documents::to_lower_ascii(prefix.substr(0, prefix.find_first_of("\"'")));
  // The declaration was just read as ASCII, so it cannot be in UTF-16.
  return name.starts_with("utf-16") ? "utf-8" : name;
}

std::optional<std::string> find_declared_charset(std::string_view bytes) {
  std::string prefix(bytes.substr(0, kCharsetPrescanSize));
  if (auto encoding = find_xml_encoding(prefix)) return encoding;
  // At a non-ASCII byte, libxml2 would select Windows-1252 and ignore a later <meta>.
  std::ranges::replace_if(prefix, [](unsigned char byte) { return byte >= 0x80; }, ' ');
  const htmlSAXHandler no_callbacks{};
  SaxContext context;
  context.reset(htmlNewSAXParserCtxt(&no_callbacks, nullptr));
  htmlCtxtReadMemory(context.get(), prefix.data(), static_cast<int>(prefix.size()), nullptr,
                     nullptr, kHtmlParserOptions);
  const xmlChar* charset = xmlCtxtGetDeclaredEncoding(context.get());
  return charset != nullptr ? std::optional(std::string(to_view(charset))) : std::nullopt;
}

/// Browsers decode these labels as their supersets, as the WHATWG Encoding Standard requires.
std::string resolve_charset_label(std::string_view label) {
  constexpr std::pair<std::string_view, std::string_view> kSupersets[] = {
      {"utf8", "utf-8"},        {"gb2312", "gb18030"},   {"gbk", "gb18030"},
      {"shift_jis", "cp932"},   {"shift-jis", "cp932"},  {"sjis", "cp932"},
      {"euc-kr", "cp949"},      {"big5", "cp950"},       {"tis-620", "cp874"},
      {"iso-8859-11", "cp874"}, {"iso-8859-9", "cp1254"}};
  std::string name = documents::to_lower_ascii(label);
  for (const auto& [subset, superset] : kSupersets) {
    if (name == subset) return std::string(superset);
  }
  return name;
}

class HtmlTokenizer {
 public:
  explicit HtmlTokenizer(HtmlTokenHandler& handler) : handler_(handler) {
    htmlSAXHandler callbacks{};
    callbacks.startElement = [](void* self, const xmlChar* name, const xmlChar** attributes) {
      static_cast<HtmlTokenizer*>(self)->emit_start_tag(to_view(name), attributes);
    };
    callbacks.endElement = [](void* self, const xmlChar* name) {
      static_cast<HtmlTokenizer*>(self)->emit_end_tag(to_view(name));
    };
    callbacks.characters = [](void* self, const xmlChar* text, int size) {
      static_cast<HtmlTokenizer*>(self)->emit_text(to_view(text, size));
    };
    callbacks.ignorableWhitespace = callbacks.characters;
    context_.reset(htmlNewSAXParserCtxt(&callbacks, this));
    htmlCtxtSetOptions(context_.get(), kHtmlParserOptions);
  }

  /// Without `encoding`, libxml2 reads the byte order mark.
  void tokenize(std::string_view bytes, const std::optional<std::string>& encoding) {
    xmlCharEncodingHandler* decoder = nullptr;
    const auto flags = static_cast<xmlCharEncFlags>(XML_ENC_INPUT | XML_ENC_HTML);
    if (encoding && xmlCreateCharEncodingHandler(encoding->c_str(), flags, nullptr, nullptr,
                                                 &decoder) != XML_ERR_OK) {
      throw_error<FormatError>("unknown encoding \"{:.50}\"", *encoding);
    }
    xmlParserInput* input =
        xmlNewInputFromMemory(nullptr, bytes.data(), bytes.size(), XML_INPUT_BUF_STATIC);
    if (input == nullptr) throw std::bad_alloc();
    if (encoding && xmlInputSetEncodingHandler(input, decoder) != XML_ERR_OK) {
      xmlFreeInputStream(input);
      throw_invalid_bytes(encoding);
    }
    htmlCtxtParseDocument(context_.get(), input);
    context_.rethrow_exception();
    // libxml2 replaces invalid UTF-8, and stops at invalid bytes in any other encoding.
    if ((xmlCtxtGetStatus(context_.get()) & XML_STATUS_NOT_WELL_FORMED) != 0)
      throw_invalid_bytes(encoding);
    handler_.handle_end_of_file();
  }

 private:
  [[noreturn]] static void throw_invalid_bytes(const std::optional<std::string>& encoding) {
    throw_error<FormatError>("corrupt HTML: not valid {:.50}", encoding.value_or("UTF-16"));
  }

  void emit_start_tag(std::string_view name, const xmlChar** attributes) {
    run_start_line_ = 0;
    report_progress(name.size());
    // The cursor is at the ">" or "/>" that ends the tag.
    const bool is_self_closing = *context_.get()->input->cur == '/';
    context_.run_callback([&] { handler_.handle_start_tag({name, is_self_closing, attributes}); });
  }

  void emit_end_tag(std::string_view name) {
    run_start_line_ = 0;
    context_.run_callback([&] { handler_.handle_end_tag(name); });
  }

  /// libxml2 passes a run of text in several calls, and updates its line number only after the run.
  void emit_text(std::string_view text) {
    const auto parser_line = static_cast<uint32_t>(xmlSAX2GetLineNumber(context_.get()));
    if (parser_line != run_start_line_) line_ = run_start_line_ = parser_line;
    context_.run_callback([&] { handler_.handle_text(text, line_); });
    report_progress(text.size());
    line_ += std::ranges::count(text, '\n');
  }

  HtmlTokenHandler& handler_;
  SaxContext context_;
  uint32_t run_start_line_ = 0;
  uint32_t line_ = 1;
};

}  // namespace

std::optional<std::string_view> HtmlStartTag::find_attribute(
    std::string_view attribute_name) const {
  for (const xmlChar** entry = attributes; entry != nullptr && *entry != nullptr; entry += 2) {
    if (to_view(entry[0]) == attribute_name) return to_view(entry[1]);
  }
  return std::nullopt;
}

void tokenize_html(std::string_view bytes, const std::optional<std::string>& encoding,
                   HtmlTokenHandler& handler) {
  if (bytes.empty()) return;
  HtmlTokenizer tokenizer(handler);
  if (has_unicode_bom(bytes)) return tokenizer.tokenize(bytes, std::nullopt);
  const std::optional<std::string> declared_charset = find_declared_charset(bytes);
  if (!declared_charset && encoding && TextDecoder(*encoding).conflicts_with_utf8(bytes))
    throw FormatError(describe_encoding_conflict(*encoding));
  std::string charset =
      resolve_charset_label(declared_charset.value_or(encoding.value_or("utf-8")));
  if (charset == "utf-8" && !simdutf::validate_utf8(bytes.data(), bytes.size())) {
    if (!encoding)
      throw FormatError("not valid UTF-8, and no other charset is declared; see --encoding");
    charset = resolve_charset_label(*encoding);
  }
  tokenizer.tokenize(bytes, charset);
}

}  // namespace gnomon::extractors
