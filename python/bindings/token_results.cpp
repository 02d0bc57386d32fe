#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "gnomon/batch_encoder.h"
#include "pickling.h"
#include "tokens.h"

namespace gnomon::python {
namespace {

template <class Element, class T>
nb::object make_batch_view(const TokenBatch& batch, std::span<const T> values) {
  const size_t size = values.size();
  return wrap_as_numpy(batch.storage, reinterpret_cast<const Element*>(values.data()), {&size, 1});
}

template <std::vector<int32_t> EncodedBatch::* kField>
nb::ndarray<nb::numpy, int32_t> get_padded_matrix(EncodedBatch& batch) {
  return {(batch.*kField).data(), {batch.rows, batch.length}};
}

template <class T>
nb::bytes serialize_array(const T& values) {
  return nb::bytes(std::data(values), std::span(values).size_bytes());
}

template <class T>
std::vector<T> deserialize_array(nb::handle state) {
  const auto bytes = nb::cast<nb::bytes>(state);
  const std::span values(static_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
  return {values.begin(), values.end()};
}

TokenBatch deserialize_token_batch(const nb::tuple& state) {
  const auto storage =
      std::make_shared<std::tuple<std::vector<TokenId>, std::vector<int32_t>, std::vector<size_t>>>(
          deserialize_array<TokenId>(state[0]), deserialize_array<int32_t>(state[1]),
          deserialize_array<size_t>(state[2]));
  return {std::get<0>(*storage), std::get<1>(*storage), std::get<2>(*storage), storage};
}

}  // namespace

/// Caches one Python int per token id, since allocating the ints would cost more than tokenization.
nb::object to_python_list(std::span<const TokenId> ids) {
  static auto& int_cache = *new std::vector<PyObject*>;
  nb::object list = nb::steal(PyList_New(static_cast<Py_ssize_t>(ids.size())));
  if (!list) throw nb::python_error();
  const size_t required_size = ids.empty() ? 0 : std::ranges::max(ids) + 1;
  if (required_size > int_cache.size()) int_cache.resize(2 * required_size);
  // Prefetch in a separate pass, so that the cache misses overlap.
  PyObject** items = PySequence_Fast_ITEMS(list.ptr());
  for (const TokenId id : ids) __builtin_prefetch(int_cache[id], 1);
  for (const TokenId id : ids) {
    if (int_cache[id] == nullptr) int_cache[id] = nb::int_(id).release().ptr();
    *items++ = Py_NewRef(int_cache[id]);
  }
  return list;
}

/// For the ids of one text, numpy.empty and a copy are faster than transferring ownership.
nb::object to_int32_numpy(std::span<const TokenId> ids) {
  // Importing can release the GIL, so a guarded static initializer could deadlock.
  static constinit PyObject* numpy_empty = nullptr;
  static constinit PyObject* int32_dtype = nullptr;
  if (int32_dtype == nullptr) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    numpy_empty = nb::object(numpy.attr("empty")).release().ptr();
    int32_dtype = numpy.attr("dtype")("int32").release().ptr();
  }
  nb::object array = nb::handle(numpy_empty)(ids.size(), nb::handle(int32_dtype));
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_WRITABLE) != 0) throw nb::python_error();
  std::ranges::copy(ids, static_cast<TokenId*>(view.buf));
  PyBuffer_Release(&view);
  return array;
}

void bind_token_results(nb::module_& module) {
  nb::class_<Encoding> encoding(module, "Encoding",
                                "The tokens of one text or pair. Offsets index the input text.");
  encoding.def_prop_ro("ids", [](const Encoding& self) { return to_python_list(self.ids); })
      .def_ro("type_ids", &Encoding::type_ids)
      .def_prop_ro("offsets", [](const Encoding& self) {
        nb::list pairs;
        for (const Offset& offset : self.offsets)
          pairs.append(nb::make_tuple(offset.begin, offset.end));
        return pairs;
      });

  nb::class_<TokenBatch> batch(
      module, "TokenBatch",
      "The concatenated token ids of a batch: batch[i] is ids[offsets[i]:offsets[i + 1]].");
  batch
      .def_prop_ro("ids",
                   [](const TokenBatch& self) { return make_batch_view<TokenId>(self, self.ids); })
      .def_prop_ro(
          "offsets",
          [](const TokenBatch& self) { return make_batch_view<int64_t>(self, self.offsets); })
      .def_prop_ro("type_ids",
                   [](const TokenBatch& self) {
                     if (!self.type_ids.empty())
                       return make_batch_view<int32_t>(self, self.type_ids);
                     return nb::module_::import_("numpy").attr("zeros")(self.ids.size(), "int32");
                   })
      .def("__len__", &TokenBatch::size)
      .def("__getitem__", [](const TokenBatch& self, int64_t index) {
        const size_t text_index = index < 0 ? self.size() + index : index;
        if (text_index >= self.size())
          throw nb::index_error(nb::str("index {} is out of range for a batch of size {}")
                                    .format(index, self.size())
                                    .c_str());
        return make_batch_view<TokenId>(self, self[text_index]);
      });

  nb::class_<EncodedBatch> padded_batch(module, "EncodedBatch",
                                        "Padded matrices of shape [row_count, token_count].");
  padded_batch.def_prop_ro("ids", get_padded_matrix<&EncodedBatch::ids>)
      .def_prop_ro("attention_mask", get_padded_matrix<&EncodedBatch::attention_mask>)
      .def_prop_ro("type_ids", get_padded_matrix<&EncodedBatch::type_ids>)
      .def_prop_ro("text_indices", [](EncodedBatch& self) {
        return nb::ndarray<nb::numpy, int64_t>(self.text_indices.data(),
                                               {self.text_indices.size()});
      });

  define_pickle_state(
      encoding,
      [](const Encoding& self) {
        return nb::make_tuple(serialize_array(self.ids), serialize_array(self.type_ids),
                              serialize_array(self.offsets));
      },
      [](const nb::tuple& state) {
        return Encoding{deserialize_array<TokenId>(state[0]), deserialize_array<int32_t>(state[1]),
                        deserialize_array<Offset>(state[2])};
      });
  define_pickle_state(
      batch,
      [](const TokenBatch& self) {
        return nb::make_tuple(serialize_array(self.ids), serialize_array(self.type_ids),
                              serialize_array(self.offsets));
      },
      deserialize_token_batch);
  define_pickle_state(
      padded_batch,
      [](const EncodedBatch& self) {
        return nb::make_tuple(self.rows, self.length, serialize_array(self.ids),
                              serialize_array(self.attention_mask), serialize_array(self.type_ids),
                              serialize_array(self.text_indices));
      },
      [](const nb::tuple& state) {
        EncodedBatch restored{nb::cast<size_t>(state[0]), nb::cast<size_t>(state[1]),
                              deserialize_array<TokenId>(state[2]),
                              deserialize_array<int32_t>(state[3]),
                              deserialize_array<int32_t>(state[4])};
        if (state.size() > 5) {
          restored.text_indices = deserialize_array<size_t>(state[5]);
        } else {
          // Version 0.1 has one row per text.
          restored.text_indices.resize(restored.rows);
          std::iota(restored.text_indices.begin(), restored.text_indices.end(), 0);
        }
        return restored;
      });
}

}  // namespace gnomon::python
