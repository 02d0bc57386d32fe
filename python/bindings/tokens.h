#pragma once

#include "convert.h"
#include "gnomon/tokenizer.h"

namespace gnomon::python {

void bind_token_results(nb::module_& module);
void bind_decoding(nb::module_& module, nb::class_<Tokenizer>& tokenizer);

nb::object to_python_list(std::span<const TokenId> ids);
nb::object to_int32_numpy(std::span<const TokenId> ids);

/// In bytes or token ids. Smaller inputs finish before another thread could acquire the GIL.
inline constexpr size_t kMinSizeToReleaseGil = size_t{8} << 10;

template <class Function>
auto call_without_gil_if_large(size_t size, const Function& function) {
  return size < kMinSizeToReleaseGil ? function() : call_without_gil(function);
}

}  // namespace gnomon::python
