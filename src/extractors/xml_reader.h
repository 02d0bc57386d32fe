#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "core/function_ref.h"
#include "extractors/zip_archive.h"

namespace gnomon::extractors {

class XmlElement;
class XmlReader;
using ElementVisitor = FunctionRef<void(XmlElement&)>;

/// An open element of a streamed XML document, valid during the call of its visitor. Its content
/// can be read once, and is otherwise skipped. Names are local, so any namespace prefix matches.
class XmlElement {
 public:
  std::string_view name() const { return name_; }
  /// Whether the URI of the element's namespace starts with `uri_prefix`.
  bool is_in_namespace(std::string_view uri_prefix) const;

  /// With `requires_namespace`, ignores an attribute that has the same local name and no namespace.
  std::optional<std::string_view> find_attribute(std::string_view name,
                                                 bool requires_namespace = false) const;
  /// Returns an empty string if the attribute is absent.
  std::string_view get_attribute(std::string_view name) const;
  std::optional<uint32_t> get_integer_attribute(std::string_view name) const;
  /// Accepts 1, true and on, or 0, false and off.
  bool get_boolean_attribute(std::string_view name, bool default_value) const;

  /// An mc:AlternateContent child is replaced by the children of its branches, up to the first
  /// branch from which `on_element` reads text.
  void visit_children(ElementVisitor on_element);
  void visit_content(ElementVisitor on_element, FunctionRef<void(std::string_view)> on_text);
  /// Visits the outermost descendants that are named `name`.
  void visit_descendants(std::string_view name, ElementVisitor on_element);
  /// Appends the text nodes that are children of this element.
  void append_text(std::string& output);

 private:
  friend class XmlReader;

  XmlReader* reader_ = nullptr;
  size_t depth_ = 0;
  std::string_view name_;
  const unsigned char* namespace_uri_ = nullptr;
  /// For each attribute: ':' if it has a namespace or else ' ', its name, NUL, its value, NUL.
  std::string attributes_;
};

/// Streams the member `path` of `archive`, and calls `on_root` with its root element. Loads no DTD,
/// and rejects a document that declares an entity or is nested more than 256 levels deep.
void read_xml(ZipArchive& archive, std::string_view path, ElementVisitor on_root);

/// Returns nullopt unless all of `text` is a decimal number in the range of `Number`.
template <class Number>
std::optional<Number> parse_decimal(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace gnomon::extractors
