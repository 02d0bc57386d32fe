#include "pickling.h"

#include "gnomon/collection.h"

namespace gnomon::python {

namespace fs = std::filesystem;

void SaveInitArguments::postcall(PyObject** arguments, size_t argument_count, nb::handle result) {
  if (!result.is_valid()) return;
  nb::list init_arguments;
  for (PyObject* argument : std::span(arguments, argument_count).subspan(1))
    init_arguments.append(nb::handle(argument));
  std::error_code ignored_error;
  nb::setattr(arguments[0], "_init_context",
              nb::make_tuple(init_arguments, fs::current_path(ignored_error)));
}

nb::tuple reduce_to_arguments(nb::handle self, std::span<const char* const> names) {
  if (nb::hasattr(self, "_pickle_owner"))
    return nb::make_tuple(nb::builtins()["getattr"], self.attr("_pickle_owner"));
  const nb::object init_context = self.attr("_init_context");
  const nb::dict keywords;
  for (size_t i = 0; i < names.size(); ++i) keywords[names[i]] = init_context[0][i];
  keywords.attr("update")(keywords.attr("pop")("options", nb::dict()));
  // Unpickling may run in another working directory, and must never create an empty collection.
  for (const char* name : {"source", "model", "tokenizer", "path"}) {
    fs::path path;
    std::error_code ignored_error;
    if (!keywords.contains(name) || !nb::try_cast(keywords[name], path)) continue;
    if (path == kTemporaryCollectionPath)
      throw nb::type_error("cannot pickle a \":memory:\" collection; copy it to a file first");
    path = nb::cast<fs::path>(init_context[1]) / path;
    if (fs::exists(path, ignored_error)) keywords[name] = nb::cast(path);
  }
  if (keywords.contains("create")) keywords["create"] = false;
  return nb::make_tuple(nb::module_::import_("functools").attr("partial")(self.type(), **keywords),
                        nb::tuple());
}

nb::object set_pickle_owner(nb::handle owner, const char* attribute, nb::object value) {
  if (!value.is_none()) value.attr("_pickle_owner") = nb::make_tuple(owner, attribute);
  return value;
}

}  // namespace gnomon::python
