#pragma once

#include <cstddef>

/// Intel Advanced Matrix Extensions, which Highway does not cover.
namespace gnomon::amx {

/// A tile register is [kTileSize, kTileSize] 32-bit elements.
inline constexpr size_t kTileSize = 16;
/// The micro-kernel computes 2 x 2 tiles: [kBlockSize, kBlockSize] outputs.
inline constexpr size_t kBlockSize = 2 * kTileSize;

/// The element types of A and B. Outputs are int32, or float32 for kBf16.
enum class InputType { kS8U8, kU8S8, kS8S8, kBf16 };

}  // namespace gnomon::amx
