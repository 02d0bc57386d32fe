#include "gnomon/npy.h"

#include <algorithm>
#include <istream>
#include <ostream>

#include "convert.h"

namespace gnomon::python {
namespace {

/// Adapts a Python file object to std::streambuf, with no read-ahead. Requires the GIL.
class PythonFileBuffer final : public std::streambuf {
 public:
  explicit PythonFileBuffer(nb::handle file) : file_(file) {}

 private:
  std::streamsize xsgetn(char* destination, std::streamsize size) override {
    std::streamsize offset = 0;
    while (offset < size) {
      const nb::bytes chunk(file_.attr("read")(size - offset));
      if (chunk.size() == 0) break;
      offset = std::copy_n(chunk.c_str(),
                           std::min<std::streamsize>(static_cast<std::streamsize>(chunk.size()),
                                                     size - offset),
                           destination + offset) -
               destination;
    }
    return offset;
  }

  std::streamsize xsputn(const char* source, std::streamsize size) override {
    constexpr std::streamsize kChunkSize = 1 << 20;
    for (std::streamsize offset = 0; offset < size;) {
      const std::streamsize chunk_size = std::min(size - offset, kChunkSize);
      // A raw file may do a partial write, and returns the byte count.
      const nb::object written_count = file_.attr("write")(nb::bytes(source + offset, chunk_size));
      offset += written_count.is_none() ? chunk_size : nb::cast<std::streamsize>(written_count);
    }
    return size;
  }

  nb::handle file_;
};

template <class Stream, class Callback>
auto call_with_stream(nb::handle file, const Callback& callback) {
  PythonFileBuffer buffer(file);
  Stream stream(&buffer);
  stream.exceptions(std::ios::badbit);  // Propagates Python exceptions.
  return callback(stream);
}

nb::object move_to_numpy(Matrix matrix) {
  const bool is_vector = matrix.shape().size() == 1;
  return to_numpy(std::move(matrix), is_vector);
}

nb::object read_npy_buffer(nb::handle source) {
  // The memoryview prevents a bytearray from being resized while the result points into it.
  const nb::object memory = nb::steal(PyMemoryView_FromObject(source.ptr()));
  if (!memory) throw nb::python_error();
  const Py_buffer* buffer = PyMemoryView_GET_BUFFER(memory.ptr());
  if (PyBuffer_IsContiguous(buffer, 'C') == 0)
    throw nb::type_error("source must be a C-contiguous buffer");
  auto result = call_without_gil([&] {
    return view_npy({static_cast<const std::byte*>(buffer->buf), static_cast<size_t>(buffer->len)});
  });
  const auto* view = std::get_if<MatrixView>(&result);
  if (view == nullptr) return move_to_numpy(std::get<Matrix>(std::move(result)));
  const std::vector<size_t> shape = view->shape();
  return nb::ndarray<nb::numpy, const float>(view->values().data(), shape.size(), shape.data(),
                                             memory)
      .cast();
}

nb::object read_npy_source(nb::handle source, bool mmap) {
  if (PyObject_CheckBuffer(source.ptr()) != 0) return read_npy_buffer(source);
  if (nb::hasattr(source, "read"))
    return move_to_numpy(
        call_with_stream<std::istream>(source, [](auto& stream) { return read_npy(stream); }));
  const std::filesystem::path path = to_path(source);
  if (!mmap) return move_to_numpy(call_without_gil([&] { return read_npy(path); }));
  auto result = call_without_gil([&] { return map_npy(path); });
  const auto* mapped = std::get_if<MappedMatrix>(&result);
  if (mapped == nullptr) return move_to_numpy(std::get<Matrix>(std::move(result)));
  return wrap_as_numpy(mapped->mapping, mapped->view.values().data(), mapped->view.shape());
}

void write_npy_target(nb::handle target, nb::handle vectors) {
  const MatrixArgument rows(vectors, "vectors");
  if (nb::hasattr(target, "write"))
    return call_with_stream<std::ostream>(target, [&](auto& stream) { write_npy(stream, rows); });
  const std::filesystem::path path = to_path(target);
  call_without_gil([&] { write_npy(path, rows); });
}

}  // namespace

void bind_npy(nb::module_& module) {
  module.def("read_npy", read_npy_source, "source"_a, nb::kw_only(), "mmap"_a = false,
             "Reads a float32 array from a path, a binary file or a buffer. For a buffer, or a "
             "path with `mmap`, returns a read-only view unless the values need conversion.");
  module.def("write_npy", write_npy_target, "target"_a, "vectors"_a,
             "Writes float32 to a binary file, or atomically to a path.");
  // These methods hold the GIL, since NpyWriter is not thread-safe.
  using Writer = std::optional<NpyWriter>;
  struct WriterContext {
    Writer writer;
  };
  nb::class_<WriterContext>(module, "NpyWriter",
                            "Writes rows incrementally. The file is committed when the `with` "
                            "block exits without an exception.")
      .def(
          "__init__",
          [](WriterContext* self, const std::filesystem::path& path, int64_t column_count) {
            new (self)
                WriterContext{Writer(std::in_place, path, to_count(column_count, "columns"))};
          },
          "path"_a, "columns"_a)
      .def(
          "append",
          [](WriterContext& self, nb::handle rows) {
            if (!self.writer) throw nb::value_error("the .npy file is closed");
            self.writer->append(MatrixArgument(rows, "rows"));
          },
          "rows"_a, "Appends one row or a matrix of rows.")
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__", [](WriterContext& self, const nb::args& exception_info) {
        if (self.writer && exception_info[0].is_none()) self.writer->commit();
        self.writer.reset();
      });
}

}  // namespace gnomon::python
