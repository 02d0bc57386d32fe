#pragma once

#include <libxml/parser.h>

#include <exception>
#include <memory>
#include <string_view>

/// What the XML and HTML parsers share to receive libxml2's SAX callbacks.
namespace gnomon::extractors {

inline std::string_view to_view(const xmlChar* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

inline std::string_view to_view(const xmlChar* text, size_t size) {
  return {reinterpret_cast<const char*>(text), size};
}

/// Owns a parser context, and carries an exception from a callback past libxml2's C frames.
class SaxContext {
 public:
  void reset(xmlParserCtxt* context) {
    if (context == nullptr) throw std::bad_alloc();
    context_.reset(context);
  }
  xmlParserCtxt* get() const { return context_.get(); }

  template <class Callback>
  void run_callback(const Callback& callback) noexcept {
    if (exception_) return;
    try {
      callback();
    } catch (...) {
      exception_ = std::current_exception();
      xmlStopParser(get());
    }
  }

  /// Rethrows a callback's exception, or libxml2's allocation failure as std::bad_alloc.
  void rethrow_exception() const {
    if (exception_) std::rethrow_exception(exception_);
    const xmlError* error = xmlCtxtGetLastError(get());
    if (error != nullptr && error->code == XML_ERR_NO_MEMORY) throw std::bad_alloc();
  }

 private:
  struct Deleter {
    void operator()(xmlParserCtxt* context) const {
      // An entity declaration makes libxml2 create a document even for a SAX handler.
      xmlFreeDoc(context->myDoc);
      xmlFreeParserCtxt(context);
    }
  };

  std::unique_ptr<xmlParserCtxt, Deleter> context_;
  std::exception_ptr exception_;
};

}  // namespace gnomon::extractors
