#include "extractors/xml_reader.h"

#include <libxml/SAX2.h>

#include <deque>
#include <vector>

#include "core/errors.h"
#include "documents/ascii.h"
#include "extractors/sax_callbacks.h"

namespace gnomon::extractors {

/// A pull parser: it passes one chunk at a time to libxml2's push parser and queues the SAX events.
class XmlReader {
 public:
  XmlReader(ZipArchive& archive, std::string_view path);

  /// Reads to the end of the open element at `depth`, or of the document if `depth` is 0.
  void read_content(size_t depth, ElementVisitor on_element,
                    const FunctionRef<void(std::string_view)>* on_text);

 private:
  /// Bounds the recursion of visitors.
  static constexpr size_t kMaxDepth = 256;

  struct Event {
    enum Kind { kStart, kEnd, kText } kind;
    /// These point into the parser's dictionary.
    const xmlChar* name;
    const xmlChar* namespace_uri;
    /// The end of this event's text or attributes in `event_data_`.
    size_t data_end;
  };

  static xmlSAXHandler create_sax_handler();
  void queue_start(const xmlChar* name, const xmlChar* namespace_uri, int attribute_count,
                   const xmlChar** attributes);
  void queue_event(Event::Kind kind, std::string_view text);
  /// Returns false at the end of the document.
  bool fill_queue();
  void visit_element(XmlElement& element, ElementVisitor on_element,
                     const FunctionRef<void(std::string_view)>* on_text);
  [[noreturn]] void reject(std::string_view cause) const;

  ZipArchive& archive_;
  std::string path_;
  ZipArchive::Member member_;
  SaxContext context_;
  bool is_at_end_ = false;
  std::vector<Event> events_;
  std::string event_data_;
  size_t event_index_ = 0;
  /// The first `depth_` are open. The others keep their capacity for reuse.
  std::deque<XmlElement> elements_;
  size_t depth_ = 0;
  size_t visited_text_size_ = 0;
};

XmlReader::XmlReader(ZipArchive& archive, std::string_view path)
    : archive_(archive), path_(path), member_(archive, path) {
  xmlSAXHandler handler = create_sax_handler();
  context_.reset(xmlCreatePushParserCtxt(&handler, this, nullptr, 0, nullptr));
  // Without NOENT, libxml2 leaves "&amp;" escaped in attribute values.
  xmlCtxtSetOptions(context_.get(), XML_PARSE_NOENT | XML_PARSE_NO_XXE | XML_PARSE_NONET |
                                        XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
}

/// The handler has no `getEntity` or `externalSubset`, so libxml2 can neither expand nor load one.
xmlSAXHandler XmlReader::create_sax_handler() {
  static constexpr auto kRejectDeclaration = [](void* self) {
    auto& reader = *static_cast<XmlReader*>(self);
    reader.context_.run_callback([&] { reader.reject("DTD declarations are not allowed"); });
  };
  xmlSAXHandler handler{};
  handler.initialized = XML_SAX2_MAGIC;
  handler.startElementNs = [](void* self, const xmlChar* name, const xmlChar*, const xmlChar* uri,
                              int, const xmlChar**, int count, int, const xmlChar** attributes) {
    static_cast<XmlReader*>(self)->queue_start(name, uri, count, attributes);
  };
  handler.endElementNs = [](void* self, const xmlChar*, const xmlChar*, const xmlChar*) {
    static_cast<XmlReader*>(self)->queue_event(Event::kEnd, "");
  };
  handler.characters = [](void* self, const xmlChar* text, int size) {
    static_cast<XmlReader*>(self)->queue_event(Event::kText, to_view(text, size));
  };
  handler.cdataBlock = handler.ignorableWhitespace = handler.characters;
  handler.entityDecl = [](void* self, const xmlChar*, int, const xmlChar*, const xmlChar*,
                          xmlChar*) { kRejectDeclaration(self); };
  // A default value would be copied into every element.
  handler.attributeDecl = [](void* self, const xmlChar*, const xmlChar*, int, int, const xmlChar*,
                             xmlEnumeration* values) {
    xmlFreeEnumeration(values);
    kRejectDeclaration(self);
  };
  return handler;
}

void XmlReader::queue_start(const xmlChar* name, const xmlChar* namespace_uri, int attribute_count,
                            const xmlChar** attributes) {
  enum Field { kName, kPrefix, kNamespaceUri, kValue, kValueEnd, kFieldCount };
  context_.run_callback([&] {
    for (int i = 0; i < attribute_count; ++i, attributes += kFieldCount) {
      event_data_ += attributes[kPrefix] != nullptr ? ':' : ' ';
      event_data_.append(to_view(attributes[kName])) += '\0';
      event_data_ += to_view(attributes[kValue], attributes[kValueEnd] - attributes[kValue]);
      event_data_ += '\0';
    }
    events_.push_back({Event::kStart, name, namespace_uri, event_data_.size()});
  });
}

void XmlReader::queue_event(Event::Kind kind, std::string_view text) {
  context_.run_callback([&] {
    event_data_ += text;
    events_.push_back({kind, nullptr, nullptr, event_data_.size()});
  });
}

bool XmlReader::fill_queue() {
  events_.clear();
  event_data_.clear();
  event_index_ = 0;
  while (events_.empty() && !is_at_end_) {
    const std::string_view chunk = member_.read_chunk();
    is_at_end_ = chunk.empty();
    xmlParseChunk(context_.get(), chunk.data(), static_cast<int>(chunk.size()), is_at_end_);
    context_.rethrow_exception();
    if ((xmlCtxtGetStatus(context_.get()) & XML_STATUS_NOT_WELL_FORMED) != 0) {
      const xmlError* error = xmlCtxtGetLastError(context_.get());
      std::string_view message = error != nullptr && error->message ? error->message : "";
      reject(fmt::format("invalid XML: {:.200}", documents::consume_line(message)));
    }
  }
  return !events_.empty();
}

void XmlReader::read_content(size_t depth, ElementVisitor on_element,
                             const FunctionRef<void(std::string_view)>* on_text) {
  while (depth_ >= depth && (event_index_ < events_.size() || fill_queue())) {
    const size_t data_begin = event_index_ == 0 ? 0 : events_[event_index_ - 1].data_end;
    const Event event = events_[event_index_++];
    const std::string_view data(event_data_.data() + data_begin, event.data_end - data_begin);
    if (event.kind == Event::kEnd) {
      --depth_;
    } else if (event.kind == Event::kText) {
      if (depth_ != depth || on_text == nullptr) continue;
      visited_text_size_ += data.size();
      (*on_text)(data);
    } else if (++depth_ > kMaxDepth) {
      reject(fmt::format("elements are nested more than {} levels deep", kMaxDepth));
    } else if (depth_ == depth + 1) {
      if (elements_.size() == depth) elements_.emplace_back();
      XmlElement& element = elements_[depth];
      element.reader_ = this;
      element.depth_ = depth_;
      element.name_ = to_view(event.name);
      element.namespace_uri_ = event.namespace_uri;
      element.attributes_ = data;
      visit_element(element, on_element, on_text);
    }
  }
}

void XmlReader::visit_element(XmlElement& element, ElementVisitor on_element,
                              const FunctionRef<void(std::string_view)>* on_text) {
  if (element.name() != "AlternateContent") return on_element(element);
  const size_t initial_text_size = visited_text_size_;
  element.visit_children([&](XmlElement& branch) {
    if (visited_text_size_ == initial_text_size) read_content(branch.depth_, on_element, on_text);
  });
}

void XmlReader::reject(std::string_view cause) const {
  archive_.throw_corrupt(fmt::format("{}: {}", path_, cause));
}

bool XmlElement::is_in_namespace(std::string_view uri_prefix) const {
  return xmlStrncmp(namespace_uri_, reinterpret_cast<const xmlChar*>(uri_prefix.data()),
                    static_cast<int>(uri_prefix.size())) == 0;
}

std::optional<std::string_view> XmlElement::find_attribute(std::string_view name,
                                                           bool requires_namespace) const {
  const char* const end = attributes_.data() + attributes_.size();
  for (const char* entry = attributes_.data(); entry < end;) {
    const std::string_view entry_name(entry + 1);
    const std::string_view value(entry_name.data() + entry_name.size() + 1);
    if (entry_name == name && (!requires_namespace || *entry == ':')) return value;
    entry = value.data() + value.size() + 1;
  }
  return std::nullopt;
}

std::string_view XmlElement::get_attribute(std::string_view name) const {
  return find_attribute(name).value_or("");
}

std::optional<uint32_t> XmlElement::get_integer_attribute(std::string_view name) const {
  return parse_decimal<uint32_t>(get_attribute(name));
}

bool XmlElement::get_boolean_attribute(std::string_view name, bool default_value) const {
  const std::string_view value = get_attribute(name);
  return value.empty() ? default_value : value == "1" || value == "true" || value == "on";
}

void XmlElement::visit_children(ElementVisitor on_element) {
  reader_->read_content(depth_, on_element, nullptr);
}

void XmlElement::visit_content(ElementVisitor on_element,
                               FunctionRef<void(std::string_view)> on_text) {
  reader_->read_content(depth_, on_element, &on_text);
}

void XmlElement::visit_descendants(std::string_view name, ElementVisitor on_element) {
  visit_children([&](XmlElement& child) {
    child.name() == name ? on_element(child) : child.visit_descendants(name, on_element);
  });
}

void XmlElement::append_text(std::string& output) {
  visit_content([](XmlElement&) {}, [&](std::string_view text) { output += text; });
}

void read_xml(ZipArchive& archive, std::string_view path, ElementVisitor on_root) {
  XmlReader(archive, path).read_content(0, on_root, nullptr);
}

}  // namespace gnomon::extractors
