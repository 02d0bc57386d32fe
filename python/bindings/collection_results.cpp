// Bindings of Block, Document, PassageHit and UpdateReport.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "gnomon/collection.h"
#include "gnomon/documents.h"
#include "pickling.h"

namespace gnomon::python {
namespace {

nb::object parse_json(const std::string& text) {
  return nb::module_::import_("json").attr("loads")(text);
}

/// Defines a `__repr__` that lists the attributes in `names`.
template <class T>
void define_repr(nb::class_<T>& type, std::vector<const char*> names) {
  type.def("__repr__", [names = std::move(names)](nb::handle self) {
    nb::list fields;
    for (const char* name : names) fields.append(nb::str("{}={!r}").format(name, self.attr(name)));
    return nb::str("{}({})").format(self.type().attr("__name__"),
                                    nb::str(", ").attr("join")(fields));
  });
}

using Ranges = std::vector<std::pair<size_t, size_t>>;

Ranges to_ranges(const std::vector<Highlight>& highlights) {
  Ranges ranges;
  for (const auto [begin, end] : highlights) ranges.emplace_back(begin, end);
  return ranges;
}

std::optional<size_t> to_optional_page(size_t page) {
  return page == 0 ? std::nullopt : std::optional(page);
}

void bind_block(nb::module_& module) {
  nb::class_<Block> block(module, "Block", "A paragraph, heading, piece of code or table row.");
  define_pickle_state(
      block,
      [](const Block& self) {
        return nb::make_tuple(self.text, static_cast<int>(self.kind), self.heading, self.page,
                              self.first_line, self.last_line);
      },
      [](const nb::tuple& state) {
        return Block{
            nb::cast<std::string>(state[0]), static_cast<BlockKind>(nb::cast<int>(state[1])),
            nb::cast<std::string>(state[2]), nb::cast<size_t>(state[3]),
            nb::cast<size_t>(state[4]),      nb::cast<size_t>(state[5])};
      });
  define_repr(
      block.def_ro("text", &Block::text)
          .def_prop_ro("kind", [](const Block& self) { return name_of(self.kind); })
          .def_ro("heading", &Block::heading)
          .def_prop_ro("page", [](const Block& self) { return to_optional_page(self.page); })
          .def_ro("line", &Block::first_line)
          .def_ro("last_line", &Block::last_line),
      {"kind", "heading", "page", "line", "text"});
}

}  // namespace

void bind_collection_results(nb::module_& module) {
  bind_block(module);
  nb::class_<Document> document(module, "Document", "A text with its id and metadata.");
  define_pickle_state(
      document,
      [](const Document& self) {
        return nb::make_tuple(decode_surrogateescape(self.id), self.text, self.metadata);
      },
      [](const nb::tuple& state) {
        return Document{encode_surrogateescape(state[0]), nb::cast<std::string>(state[1]),
                        nb::cast<std::string>(state[2])};
      });
  define_repr(
      document
          .def_prop_ro("id", [](const Document& self) { return decode_surrogateescape(self.id); })
          .def_ro("text", &Document::text)
          .def_prop_ro("metadata", [](const Document& self) { return parse_json(self.metadata); }),
      {"id", "text", "metadata"});
  nb::class_<PassageHit> hit(module, "PassageHit",
                             "A search result: a passage, with its document's id and metadata.");
  define_pickle_state(
      hit,
      [](const PassageHit& self) {
        return nb::make_tuple(decode_surrogateescape(self.path), self.passage.text,
                              self.passage.first_line, self.passage.last_line, self.score,
                              decode_surrogateescape(self.id), self.metadata, self.passage.page,
                              self.passage.heading, to_ranges(self.highlights), self.vector_score,
                              self.is_stale);
      },
      [](const nb::tuple& state) {
        PassageHit restored{encode_surrogateescape(state[0]),
                            {nb::cast<std::string>(state[1]), nb::cast<size_t>(state[2]),
                             nb::cast<size_t>(state[3]), nb::cast<size_t>(state[7]),
                             nb::cast<std::string>(state[8])},
                            nb::cast<float>(state[4]),
                            encode_surrogateescape(state[5]),
                            nb::cast<std::string>(state[6])};
        for (const auto& [begin, end] : nb::cast<Ranges>(state[9]))
          restored.highlights.push_back({begin, end});
        restored.vector_score = nb::cast<std::optional<float>>(state[10]);
        restored.is_stale = nb::cast<bool>(state[11]);
        return restored;
      });
  define_repr(
      hit.def_prop_ro("id", [](const PassageHit& self) { return decode_surrogateescape(self.id); })
          .def_prop_ro("path",
                       [](const PassageHit& self) {
                         return self.path.empty() ? std::nullopt : std::optional(self.path);
                       })
          .def_prop_ro("line", [](const PassageHit& self) { return self.passage.first_line; })
          .def_prop_ro("last_line", [](const PassageHit& self) { return self.passage.last_line; })
          .def_prop_ro("text", [](const PassageHit& self) { return self.passage.text; })
          .def_prop_ro("page",
                       [](const PassageHit& self) { return to_optional_page(self.passage.page); })
          .def_prop_ro("heading", [](const PassageHit& self) { return self.passage.heading; })
          .def_prop_ro(
              "highlights",
              [](const PassageHit& self) { return to_ranges(get_code_point_highlights(self)); })
          .def_ro("is_stale", &PassageHit::is_stale)
          .def_ro("score", &PassageHit::score)
          .def_ro("vector_score", &PassageHit::vector_score)
          .def_prop_ro("metadata",
                       [](const PassageHit& self) { return parse_json(self.metadata); }),
      {"id", "line", "score", "text"});
  nb::class_<UpdateReport> report(module, "UpdateReport",
                                  "Counts of updated documents and skipped files.");
  std::vector<const char*> names;
  for (const auto& [name, field] : UpdateReport::kFields)
    report.def_ro(names.emplace_back(name), field);
  define_repr(report, names);
  define_pickle_state(
      report,
      [](const UpdateReport& self) {
        nb::list counts;
        for (const auto& [name, field] : UpdateReport::kFields) counts.append(self.*field);
        return nb::tuple(counts);
      },
      [](const nb::tuple& state) {
        UpdateReport restored;
        for (size_t i = 0; const auto& [name, field] : UpdateReport::kFields)
          restored.*field = nb::cast<size_t>(state[i++]);
        return restored;
      });
}

}  // namespace gnomon::python
