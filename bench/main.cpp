// The C++ measurements of the benchmarks. Each subcommand prints one number, which Python reports.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <oneapi/dnnl/dnnl.hpp>
#include <random>
#include <string>
#include <vector>

#include "core/memory.h"
#include "core/parallel.h"
#include "gnomon/gnomon.h"

namespace {

/// Calls `function(call_index)` `call_count` times. Returns the durations in seconds, ascending.
template <class Function>
std::vector<double> time_calls(size_t call_count, const Function& function) {
  std::vector<double> durations;
  for (size_t call_index = 0; call_index < call_count; ++call_index) {
    const auto start = std::chrono::steady_clock::now();
    function(call_index);
    durations.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(durations);
  return durations;
}

/// Returns oneDNN's peak operations per second on all cores, for a GEMM of `[row_count,
/// kDimension]` activations and prepacked `[kDimension, kDimension]` weights.
double measure_peak_throughput(dnnl::memory::data_type type) {
  using dnnl::memory;
  using Tag = memory::format_tag;
  const memory::dim row_count = 768 * static_cast<memory::dim>(gnomon::default_threads());
  constexpr memory::dim kDimension = 768;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const memory::data_type input_type = type == memory::data_type::s8 ? memory::data_type::u8 : type;
  const dnnl::matmul::primitive_desc descriptor(
      engine, {{row_count, kDimension}, input_type, Tag::ab},
      {{kDimension, kDimension}, type, Tag::any},
      {{row_count, kDimension}, memory::data_type::f32, Tag::ab});
  const auto create_random_matrix = [&](const memory::desc& layout) {
    memory row_major({layout.get_dims(), memory::data_type::f32, Tag::ab}, engine);
    std::generate_n(static_cast<float*>(row_major.get_data_handle()),
                    layout.get_dims()[0] * kDimension, [generator = std::minstd_rand(1)]() mutable {
                      return std::uniform_real_distribution<float>(0, 100)(generator);
                    });
    memory packed(layout, engine);
    dnnl::reorder(row_major, packed).execute(stream, row_major, packed);
    stream.wait();
    return packed;
  };
  const std::unordered_map<int, memory> arguments = {
      {DNNL_ARG_SRC, create_random_matrix(descriptor.src_desc())},
      {DNNL_ARG_WEIGHTS, create_random_matrix(descriptor.weights_desc())},
      {DNNL_ARG_DST, memory(descriptor.dst_desc(), engine)}};
  const dnnl::matmul matmul(descriptor);
  const auto durations = time_calls(100, [&](size_t /*call_index*/) {
    matmul.execute(stream, arguments);
    stream.wait();
  });
  return 2.0 * static_cast<double>(row_count * kDimension * kDimension) / durations.front();
}

/// Returns the peak memory read bandwidth on all cores, in bytes per second.
double measure_peak_bandwidth() {
  const size_t thread_count = gnomon::default_threads();
  const size_t chunk_size = std::max<size_t>((size_t{1} << 30) / thread_count, size_t{128} << 20);
  gnomon::AlignedArray<char> buffer(thread_count * chunk_size);
  std::fill_n(buffer.data(), buffer.size(), 1);
  const auto durations = time_calls(7, [&](size_t /*call_index*/) {
    gnomon::parallel_for(thread_count, thread_count, [&](size_t chunk, size_t /*worker*/) {
      if (std::memchr(&buffer[chunk * chunk_size], 0, chunk_size) != nullptr)
        throw gnomon::Error("the bandwidth buffer contains a byte of 0; expected only 1");
    });
  });
  return static_cast<double>(buffer.size()) / durations.front();
}

/// Returns the median seconds of `method` on a minimal input: the baseline for Python's overhead.
double time_minimal_call(const std::string& method, const std::string& model) {
  const gnomon::Embedder embedder(model, {.device = gnomon::Device::parse("cpu")});
  const gnomon::Matrix row(std::vector<float>(8, 1), 1, 8);
  const gnomon::Index index(row, {}, {.device = gnomon::Device::parse("cpu")});
  const auto measure_median = [](const auto& function) {
    const auto run_round = [&](size_t /*call_index*/) {
      for (int i = 0; i < 1000; ++i) function();
    };
    return time_calls(21, run_round)[10] / 1000;
  };
  if (method == "encode")
    return measure_median([&] { embedder.tokenizer()->encode("A cat sits."); });
  if (method == "search") return measure_median([&] { index.search(row); });
  return measure_median([&] { embedder.embed(std::span<const std::string_view>()); });
}

double run_benchmark(const std::vector<std::string>& arguments) {
  const std::string& subcommand = arguments.at(0);
  if (subcommand == "bandwidth") return measure_peak_bandwidth();
  if (subcommand == "call") return time_minimal_call(arguments.at(1), arguments.at(2));
  if (subcommand == "peak-throughput") {
    using Type = dnnl::memory::data_type;
    return measure_peak_throughput(arguments.at(1) == "bf16" ? Type::bf16
                                   : arguments[1] == "int8"  ? Type::s8
                                                             : Type::f32);
  }
  std::vector<std::string> storage;
  for (gnomon::TextReader reader(arguments.at(2)); auto text = reader.next();)
    storage.emplace_back(*text);
  const std::vector<std::string_view> texts(storage.begin(), storage.end());
  const gnomon::Embedder embedder(arguments.at(1));
  if (subcommand == "embed") return time_calls(3, [&](size_t) { embedder.embed(texts); })[1];
  if (subcommand == "query") {
    return time_calls(texts.size(),
                      [&](size_t i) { embedder.embed({&texts[i], 1}); })[texts.size() / 2];
  }
  throw gnomon::InvalidArgument(
      "usage: gnomon_bench bandwidth | peak-throughput DTYPE | call METHOD MODEL | "
      "embed|query MODEL TEXTS");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    fmt::print("{}\n", run_benchmark({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
