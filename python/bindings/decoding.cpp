#include <limits>

#include "gnomon/error.h"
#include "tokens.h"

namespace gnomon::python {
namespace {

TokenId to_token_id(nb::handle value) {
#if PY_VERSION_HEX >= 0x030C0000
  // Read compact ints inline: a C API call per id would cost more than decoding the id.
  const auto* integer = reinterpret_cast<const PyLongObject*>(value.ptr());
  if (PyLong_CheckExact(value.ptr()) && PyUnstable_Long_IsCompact(integer)) [[likely]] {
    return static_cast<TokenId>(PyUnstable_Long_CompactValue(integer));
  }
#endif
  int overflow = 0;
  const long id = PyLong_AsLongAndOverflow(value.ptr(), &overflow);
  if (id == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (overflow != 0 || id != static_cast<TokenId>(id)) {
    throw InvalidArgument(nb::str("token id {} is not in the vocabulary").format(value).c_str());
  }
  return static_cast<TokenId>(id);
}

/// Calls `callback` with a span of the ids in `values`: a list, an array or any other iterable.
template <class Callback>
std::string call_with_token_ids(nb::handle values, const Callback& callback) {
  const bool is_list = PyList_CheckExact(values.ptr());
  nb::ndarray<const TokenId, nb::ndim<1>, nb::c_contig, nb::device::cpu> array;
  if (!is_list && nb::try_cast(values, array, false)) {
    // Hold the GIL, since another thread could modify an id between its validation and its use.
    return callback({array.data(), array.size()});
  }
  const nb::list list =
      is_list ? nb::borrow<nb::list>(values)
              : nb::list(nb::hasattr(values, "tolist") ? values.attr("tolist")() : values);
  std::vector<TokenId> ids(list.size());
  // An element's __index__ could shorten the list.
  for (size_t i = 0; i < ids.size() && i < list.size(); ++i)
    ids[i] = to_token_id(PyList_GET_ITEM(list.ptr(), i));
  return call_without_gil_if_large(ids.size(), [&] { return callback(ids); });
}

nb::object to_python_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

template <auto kConvert, auto kMethod>
nb::object decode_ids(const Tokenizer& self, nb::handle ids, bool skip_special_tokens) {
  const std::string text = call_with_token_ids(ids, [&](std::span<const TokenId> token_ids) {
    return (self.*kMethod)(token_ids, {skip_special_tokens});
  });
  return kConvert(text);
}

}  // namespace

void bind_decoding(nb::module_& module, nb::class_<Tokenizer>& tokenizer) {
  tokenizer
      .def("decode", decode_ids<to_python_str, &Tokenizer::decode>, "ids"_a,
           "skip_special_tokens"_a = false,
           "Decodes token ids to text. Invalid UTF-8 becomes U+FFFD; an id outside the vocabulary "
           "raises ValueError.")
      .def("decode_bytes", decode_ids<to_python_bytes, &Tokenizer::decode_bytes>, "ids"_a,
           "skip_special_tokens"_a = false, "Like `decode`, but returns the raw bytes.");

  nb::class_<StreamDecoder>(module, "StreamDecoder",
                            "Decodes token ids incrementally, emitting only complete characters.")
      .def(
          "__init__",
          [](StreamDecoder* self, const Tokenizer& source, bool skip_special_tokens) {
            new (self) StreamDecoder(source, {skip_special_tokens});
          },
          "tokenizer"_a, "skip_special_tokens"_a = false)
      .def(
          "step", [](StreamDecoder& self, nb::handle id) { return self.step(to_token_id(id)); },
          "id"_a, "Returns the text that `id` completes, which may be empty.")
      .def("finish", &StreamDecoder::finish, "Returns any buffered text and resets the decoder.");
}

}  // namespace gnomon::python
