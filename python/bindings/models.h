#pragma once

#include "gnomon/embedder.h"
#include "pickling.h"

/// Binding code shared by Embedder and Reranker.
namespace gnomon::python {

/// Throws TypeError for an unknown keyword or a value of the wrong type.
ModelOptions parse_model_options(const nb::kwargs& keywords);

template <class Model>
nb::class_<Model> bind_model(nb::module_& module, const char* name, const char* docstring,
                             std::string_view default_model) {
  const auto init = [](Model* self, const std::filesystem::path& model,
                       const nb::kwargs& keywords) {
    const ModelOptions options = parse_model_options(keywords);
    call_without_gil([&] { new (self) Model(model.native(), options); });
  };
  nb::class_<Model> type(module, name, docstring, nb::dynamic_attr());
  define_picklable_init(type, init, "model"_a = default_model, "options"_a,
                        "Loads a model from a directory, an .onnx file or a hub name.");
  type.def_prop_ro(
          "max_length",
          [](const Model& self) {
            return self.max_length() == kNoLimit ? std::nullopt : std::optional(self.max_length());
          },
          "The maximum sequence length in tokens, or None if there is no limit.")
      .def_prop_ro("device", [](const Model& self) { return self.runtime().device.name(); })
      .def_prop_ro("precision", [](const Model& self) { return name_of(self.runtime().precision); })
      .def_prop_ro("engine", [](const Model& self) { return name_of(self.runtime().engine); })
      .def_prop_ro("engine_reason", [](const Model& self) { return self.runtime().reason; });
  return type;
}

}  // namespace gnomon::python
