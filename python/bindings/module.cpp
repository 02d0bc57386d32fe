#include "convert.h"
#include "gnomon/error.h"
#include "gnomon/version.h"

namespace gnomon::python {
namespace {

nb::object decode_error_message(const Error& error) {
  // A path in the message may be invalid UTF-8.
  return nb::steal(PyUnicode_DecodeFSDefault(error.what()));
}

void translate_exception(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const FileError& error) {
    // OSError selects its subclass from errno.
    PyErr_SetObject(PyExc_OSError,
                    nb::make_tuple(error.code().value(), decode_error_message(error)).ptr());
  } catch (const OutOfDeviceMemory& error) {
    PyErr_SetObject(PyExc_MemoryError, decode_error_message(error).ptr());
  } catch (const NetworkError& error) {
    PyErr_SetObject(PyExc_ConnectionError, decode_error_message(error).ptr());
  } catch (const InvalidArgument& error) {
    PyErr_SetObject(PyExc_ValueError, decode_error_message(error).ptr());
  } catch (const FormatError& error) {
    PyErr_SetObject(PyExc_ValueError, decode_error_message(error).ptr());
  }
}

nb::list to_text_list(nb::handle input, const char* name) {
  const Utf8Texts texts(input, 1, name);
  nb::list strings;
  for (const std::string_view text : std::span<const std::string_view>(texts))
    strings.append(nb::str(text.data(), text.size()));
  return strings;
}

}  // namespace
}  // namespace gnomon::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace gnomon::python;
  // nanobind would report objects that are still alive at interpreter exit as leaks.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_exception);
  module.attr("__version__") = gnomon::kVersion;
  module.def("_to_text_list", to_text_list, "texts"_a, "name"_a,
             "Converts a column of texts to a list.");
  bind_tokenizer(module);
  bind_device_vectors(module);
  bind_embedder(module);
  bind_reranker(module);
  bind_index(module);
  bind_kmeans(module);
  bind_npy(module);
  bind_collection(module);
}
