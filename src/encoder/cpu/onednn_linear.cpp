// Linear layers on oneDNN, in f32, bf16 or int8. It runs single-threaded on our workers: its OpenMP
// threads do not survive a fork, and split-K would make a row's bits depend on the thread count.

#include <omp.h>

#include <array>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "core/buffer.h"
#include "core/errors.h"
#include "encoder/cpu/linear.h"

namespace gnomon::encoder::cpu {
namespace {

using dnnl::memory;
using Type = memory::data_type;
using Tag = memory::format_tag;

constexpr size_t kRowGranularity = 16;

const dnnl::engine& get_engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// Calls `function(stream)` with one OpenMP thread, and restores the caller's thread count.
template <class Function>
void run_single_threaded(const Function& function) {
  const struct SingleThreadScope {
    int previous_count = omp_get_max_threads();
    SingleThreadScope() { omp_set_num_threads(1); }
    ~SingleThreadScope() { omp_set_num_threads(previous_count); }
  } scope;
  try {
    thread_local dnnl::stream stream(get_engine());
    function(stream);
    stream.wait();
  } catch (const dnnl::error& error) {
    throw_error<Error>("oneDNN failed: {}", error.what());
  }
}

memory::desc describe_matrix(size_t row_count, size_t column_count, Type type, size_t row_stride,
                             size_t column_stride = 1) {
  const auto dims = [](size_t a, size_t b) {
    return memory::dims{static_cast<memory::dim>(a), static_cast<memory::dim>(b)};
  };
  return {dims(row_count, column_count), type, dims(row_stride, column_stride)};
}

class OneDnnLinear final : public Linear {
 public:
  OneDnnLinear(const PaddedWeights& weights, Type type) : Linear(weights), type_(type) {
    run_single_threaded([&](dnnl::stream& stream) { pack_weights(weights, stream); });
  }

  void multiply(const GemmInput& input, size_t first_row, size_t row_count, size_t panel,
                float* output) const override {
    run_single_threaded([&](dnnl::stream& stream) {
      const Kernel& kernel = get_kernel(round_up(row_count, kRowGranularity), panel);
      thread_local AlignedArray<char> scratch;
      if (scratch.size() < kernel.scratch_bytes) scratch = AlignedArray<char>(kernel.scratch_bytes);
      const memory source(kernel.source, get_engine(), const_cast<char*>(input.get_row(first_row)));
      const memory destination(kernel.destination, get_engine(), output + panel * kPanelWidth);
      const memory scratchpad(kernel.scratch, get_engine(), scratch.data());
      const std::array<dnnl_exec_arg_t, 5> arguments = {{{DNNL_ARG_SRC, source.get()},
                                                         {DNNL_ARG_WEIGHTS, weights_[panel].get()},
                                                         {DNNL_ARG_BIAS, biases_[panel].get()},
                                                         {DNNL_ARG_DST, destination.get()},
                                                         {DNNL_ARG_SCRATCHPAD, scratchpad.get()}}};
      dnnl::error::wrap_c_api(dnnl_primitive_execute(kernel.matmul.get(), stream.get(),
                                                     arguments.size(), arguments.data()),
                              "cannot execute a matmul primitive");
    });
  }

 private:
  struct Kernel {
    std::once_flag creation_flag;
    dnnl::matmul matmul;
    memory::desc source;
    memory::desc destination;
    memory::desc scratch;
    size_t scratch_bytes = 0;
  };

  dnnl::matmul::primitive_desc describe_matmul(size_t row_count, size_t column_count,
                                               const memory::desc& weights) const {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
    return {get_engine(),
            describe_matrix(row_count, input_size_, type_ == Type::s8 ? Type::u8 : type_,
                            GemmInput::get_stride(input_size_, memory::data_type_size(type_))),
            weights,
            describe_matrix(1, column_count, Type::f32, column_count),
            describe_matrix(row_count, column_count, type_ == Type::s8 ? Type::s32 : Type::f32,
                            get_output_stride()),
            attributes};
  }

  memory::desc query_weight_layout(size_t column_count) const {
    const memory::dims dims =
        describe_matrix(input_size_, column_count, type_, column_count).get_dims();
    return describe_matmul(kBlockRows, column_count, {dims, type_, Tag::any}).weights_desc();
  }

  void pack_weights(const PaddedWeights& weights, dnnl::stream& stream) {
    const memory::desc full_layout = query_weight_layout(get_panel_width(0));
    const size_t panel_bytes = round_up(full_layout.get_size(), 64);
    const size_t last_width = get_panel_width(get_panel_count() - 1);
    const memory::desc last_layout =
        last_width == get_panel_width(0) ? full_layout : query_weight_layout(last_width);
    packed_ = AlignedArray<char>((get_panel_count() - 1) * panel_bytes + last_layout.get_size());
    bias_values_ = AlignedArray<float>(output_size_);
    Buffer<float> unpacked;
    unpacked.reset(kPanelWidth * input_size_);
    for (size_t panel = 0; panel < get_panel_count(); ++panel) {
      const size_t column_count = get_panel_width(panel);
      float* bias = &bias_values_[panel * kPanelWidth];
      for (size_t i = 0; i < column_count; ++i)
        bias[i] = weights.read_row(panel * kPanelWidth + i, &unpacked[i * input_size_]);
      memory source(describe_matrix(input_size_, column_count, Type::f32, 1, input_size_),
                    get_engine(), unpacked.data());
      memory& target =
          weights_.emplace_back(panel + 1 == get_panel_count() ? last_layout : full_layout,
                                get_engine(), &packed_[panel * panel_bytes]);
      dnnl::reorder(source, target).execute(stream, source, target);
      stream.wait();
      biases_.emplace_back(describe_matrix(1, column_count, Type::f32, column_count), get_engine(),
                           bias);
    }
  }

  /// A kernel is JIT-compiled on first use, which reduces the start-up time.
  const Kernel& get_kernel(size_t row_count, size_t panel) const {
    Kernel& kernel =
        kernels_[row_count / kRowGranularity - 1][get_panel_width(panel) == kPanelWidth ? 0 : 1];
    std::call_once(kernel.creation_flag, [&] {
      const auto descriptor =
          describe_matmul(row_count, get_panel_width(panel), weights_[panel].get_desc());
      kernel.matmul = dnnl::matmul(descriptor);
      kernel.source = descriptor.src_desc();
      kernel.destination = descriptor.dst_desc();
      kernel.scratch = descriptor.scratchpad_desc();
      kernel.scratch_bytes = kernel.scratch.get_size();
    });
    return kernel;
  }

  Type type_;
  AlignedArray<char> packed_;
  AlignedArray<float> bias_values_;
  std::vector<memory> weights_;
  std::vector<memory> biases_;
  mutable Kernel kernels_[kBlockRows / kRowGranularity][2];
};

}  // namespace

std::unique_ptr<Linear> make_onednn_linear(const PaddedWeights& weights, GemmKernel kernel) {
  return std::make_unique<OneDnnLinear>(weights, kernel == GemmKernel::kOneDnnBf16   ? Type::bf16
                                                 : kernel == GemmKernel::kOneDnnInt8 ? Type::s8
                                                                                     : Type::f32);
}

}  // namespace gnomon::encoder::cpu
