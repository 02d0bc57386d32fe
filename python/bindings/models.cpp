#include "models.h"

#include <functional>

namespace gnomon::python {

ModelOptions parse_model_options(const nb::kwargs& keywords) {
  ModelOptions options{.on_download = make_download_callback()};
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string>(key);
    const auto cast_value = [&]<class T>(T converted) {
      if (nb::try_cast(value, converted)) return converted;
      throw nb::type_error(nb::str("{} cannot be {!r}").format(key, value).c_str());
    };
    const auto to_string = [&] { return cast_value(std::string()); };
    const auto to_string_or_empty = [&] {
      return cast_value(std::optional<std::string>()).value_or("");
    };
    const auto to_optional_count = [&] {
      return to_count(cast_value(std::optional<int64_t>()), name.c_str());
    };
    if (name == "tokenizer") {
      if (value.is_none()) continue;
      options.tokenizer = nb::cast<Tokenizer>(
          nb::isinstance<Tokenizer>(value) ? value : nb::type<Tokenizer>()(value));
    } else if (name == "revision") {
      options.revision = to_string_or_empty();
    } else if (name == "device") {
      options.device = Device::parse(to_string());
    } else if (name == "precision") {
      options.precision = parse_precision(to_string());
    } else if (name == "engine") {
      options.engine = parse_engine(to_string());
    } else if (name == "max_length") {
      options.max_length = to_optional_count();
    } else if (name == "truncate") {
      options.truncate = cast_value(false);
    } else if (name == "pooling") {
      if (!value.is_none()) options.pooling = parse_pooling(to_string());
    } else if (name == "normalize") {
      options.normalize = cast_value(std::optional<bool>());
    } else if (name == "dimensions") {
      options.dimensions = to_optional_count();
    } else if (name == "query_prefix") {
      options.query_prefix = cast_value(std::optional<std::string>());
    } else if (name == "document_prefix") {
      options.document_prefix = cast_value(std::optional<std::string>());
    } else if (name == "threads") {
      options.threads = to_optional_count().value_or(0);
    } else if (name == "graph") {
      options.graph.file = cast_value(std::optional<std::filesystem::path>()).value_or("");
    } else if (name == "ids_input") {
      options.graph.ids_input = to_string_or_empty();
    } else if (name == "mask_input") {
      options.graph.mask_input = to_string_or_empty();
    } else if (name == "type_ids_input") {
      options.graph.type_ids_input = to_string_or_empty();
    } else if (name == "output") {
      options.graph.output = to_string_or_empty();
    } else if (name == "batch_size") {
      options.graph.batch_size = to_optional_count();
    } else if (name == "sort_by_length") {
      options.graph.sort_by_length = cast_value(false);
    } else {
      throw nb::type_error(nb::str("there is no option {!r}").format(key).c_str());
    }
  }
  return options;
}

}  // namespace gnomon::python
