#include "encoder/onnx/session.h"

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>
#include <onnxruntime_session_options_config_keys.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "core/errors.h"

namespace gnomon::encoder {
namespace {

/// The library is never unloaded and the environment never destroyed, since a session may outlive
/// any static object.
const Ort::Env& get_ort_environment() {
  static const Ort::Env* const environment = [] {
    const char* library_path = secure_getenv("GNOMON_ONNXRUNTIME");
    void* library = dlopen(library_path != nullptr ? library_path : "libonnxruntime.so.1",
                           RTLD_NOW | RTLD_LOCAL);
    void* entry_point = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
    if (entry_point == nullptr)
      throw_error<Error>("this graph needs ONNX Runtime, which failed to load: {}", dlerror());
    const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry_point)();
    const OrtApi* api = base->GetApi(ORT_API_VERSION);
    if (api == nullptr) {
      throw_error<Error>("ONNX Runtime has version {}; expected 1.{} or later",
                         base->GetVersionString(), ORT_API_VERSION);
    }
    Ort::InitApi(api);
    // Errors are reported as exceptions, and gnomon never prints, so logs are discarded.
    const auto discard_log = [](void*, OrtLoggingLevel, const char*, const char*, const char*,
                                const char*) {};
    auto* new_environment = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "gnomon", discard_log, nullptr);
    new_environment->DisableTelemetryEvents();
    return new_environment;
  }();
  return *environment;
}

[[noreturn]] void throw_ort_error(const std::filesystem::path& path, const Ort::Exception& error) {
  std::string message = error.what();
  std::ranges::replace(message, '\n', ' ');
  throw_error<FormatError>("ONNX Runtime cannot run {}: {}", path.native(), message);
}

/// ONNX Runtime uses these only for the initializers of the main graph.
void add_data_files(const onnx::DataFiles& files, Ort::SessionOptions& options) {
  if (files.empty()) return;
  std::vector<std::string> names;
  std::vector<char*> buffers;
  std::vector<size_t> sizes;
  for (const auto& [name, bytes] : files) {
    // ONNX Runtime strips one leading "./" from these names, but not from the graph's locations.
    names.push_back(fmt::format("{}{}", name.starts_with('.') ? "./" : "", name));
    buffers.push_back(const_cast<char*>(bytes.data()));
    sizes.push_back(bytes.size());
  }
  options.AddExternalInitializersFromFilesInMemory(names, buffers, sizes);
}

}  // namespace

struct Session::State {
  std::filesystem::path path;
  Ort::Session session;
  pid_t owner_pid = getpid();
};

bool Session::has_cuda() {
  get_ort_environment();
  return std::ranges::count(Ort::GetAvailableProviders(), "CUDAExecutionProvider") > 0;
}

Session::Session(const GraphFile& file, Device device, size_t thread_count) try {
  const Ort::Env& environment = get_ort_environment();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(static_cast<int>(thread_count));
  // Input shapes vary between runs, so per-shape memory patterns would only waste memory.
  options.DisableMemPattern();
  options.AddConfigEntry(kOrtSessionOptionsConfigForceSpinningStop, "1");
  // Without VNNI, its default int8 kernel saturates on weights that use all eight bits.
  options.AddConfigEntry(kOrtSessionOptionsAvx2PrecisionMode, "1");
  if (device.kind == Device::Kind::kCuda) {
    Ort::CUDAProviderOptions cuda_options;
    cuda_options.Update({{"device_id", std::to_string(device.ordinal)}, {"use_tf32", "0"}});
    options.AppendExecutionProvider_CUDA_V2(*cuda_options);
  }
  // Given a path, ONNX Runtime would map the data files, and read them again for each session.
  add_data_files(file.data_files, options);
  const std::string_view saved_model = file.snapshots.front()->get_bytes();
  const auto inlined_model =
      onnx::inline_nested_tensors(saved_model, file.data_files, file.path.native());
  const std::string_view model = inlined_model ? *inlined_model : saved_model;
  if (model.size() > INT32_MAX) {
    throw_error<FormatError>("{} has {} bytes, but the protobuf limit is {}", file.path.native(),
                             model.size(), INT32_MAX);
  }
  state_ = std::make_unique<State>(file.path,
                                   Ort::Session(environment, model.data(), model.size(), options));
} catch (const Ort::Exception& error) {
  throw_ort_error(file.path, error);
}

Session::~Session() {
  // In a forked child, the destructor would block joining threads that exist only in the parent.
  if (state_->owner_pid != getpid()) std::ignore = state_.release();
}

void Session::run(std::span<Input> inputs, const std::string& output_name,
                  OutputCallback on_output) const try {
  const auto memory_info = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<const char*> names;
  std::vector<Ort::Value> values;
  for (auto& [name, type, shape, bytes] : inputs) {
    names.push_back(name.c_str());
    values.push_back(Ort::Value::CreateTensor(memory_info, bytes.data(), bytes.size(), shape.data(),
                                              shape.size(),
                                              static_cast<ONNXTensorElementDataType>(type)));
  }
  const char* output_name_pointer = output_name.c_str();
  const auto results =
      state_->session.Run({}, names.data(), values.data(), values.size(), &output_name_pointer, 1);
  on_output(results[0].GetTensorTypeAndShapeInfo().GetShape(),
            static_cast<const char*>(results[0].GetTensorRawData()));
} catch (const Ort::Exception& error) {
  throw_ort_error(state_->path, error);
}

}  // namespace gnomon::encoder
