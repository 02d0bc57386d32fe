#pragma once

#include <type_traits>
#include <vector>

#include "convert.h"

namespace gnomon::python {

/// A call policy that saves the `__init__` arguments and the working directory on the instance.
struct SaveInitArguments {
  static void precall(PyObject** /*arguments*/, size_t /*argument_count*/,
                      nb::detail::cleanup_list* /*cleanup*/) {}
  static void postcall(PyObject** arguments, size_t argument_count, nb::handle result);
};
nb::tuple reduce_to_arguments(nb::handle self, std::span<const char* const> names);

/// Defines `__init__`, and pickles an object as its constructor arguments. The class needs
/// `nb::dynamic_attr`, and any `**keywords` must be named "options".
template <class T, class Init, class... Extra>
void define_picklable_init(nb::class_<T>& type, const Init& init, const Extra&... extra) {
  std::vector<const char*> names;
  const auto collect_name = [&]<class Annotation>(const Annotation& annotation) {
    if constexpr (std::is_base_of_v<nb::arg, Annotation>) names.push_back(annotation.name_);
  };
  (collect_name(extra), ...);
  type.def("__init__", init, extra..., nb::call_policy<SaveInitArguments>())
      .def("__reduce__", [names](nb::handle self) { return reduce_to_arguments(self, names); });
}

/// Makes `value` pickle as `getattr(owner, attribute)`, and returns it.
nb::object set_pickle_owner(nb::handle owner, const char* attribute, nb::object value);

/// Pickles a value as the tuple that `get_state` returns and `from_state` accepts.
template <class T, class GetState, class FromState>
void define_pickle_state(nb::class_<T>& type, GetState get_state, FromState from_state) {
  type.def("__getstate__", get_state)
      .def("__setstate__",
           [from_state](T* self, const nb::tuple& state) { new (self) T(from_state(state)); });
}

}  // namespace gnomon::python
