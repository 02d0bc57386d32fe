#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "encoder/onnx/graph_file.h"
#include "gnomon/device.h"

namespace gnomon::encoder {

/// An ONNX Runtime inference session. The runtime library is loaded on first use.
class Session {
 public:
  struct Input {
    std::string name;
    onnx::ElementType type;
    std::vector<int64_t> shape;
    std::vector<char> bytes;
  };
  /// `bytes` is the row-major output tensor, valid only during the call.
  using OutputCallback = FunctionRef<void(std::span<const int64_t> shape, const char* bytes)>;

  static bool has_cuda();

  /// `thread_count` > 1 creates an intra-op thread pool. Reads nothing from disk.
  Session(const GraphFile& file, Device device, size_t thread_count);
  Session(const Session&) = delete;
  ~Session();

  /// Thread-safe.
  void run(std::span<Input> inputs, const std::string& output_name, OutputCallback on_output) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gnomon::encoder
