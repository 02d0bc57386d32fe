#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace gnomon::encoder {

/// Rotary position embeddings. Values i and i + head_dim / 2 of a head form a pair.
struct RopeConfig {
  /// Dynamic NTK scaling raises theta for a sequence longer than `trained_length`.
  struct DynamicScaling {
    double theta;
    double factor;
    size_t trained_length;

    bool operator==(const DynamicScaling&) const = default;
  };

  /// [head_dim / 2], or empty for a layer without RoPE.
  std::vector<float> inverse_frequencies;
  /// Multiplies the rotated queries and keys.
  float scale = 1;
  std::optional<DynamicScaling> dynamic_scaling = {};

  bool is_enabled() const { return !inverse_frequencies.empty(); }
  bool depends_on_length(size_t sequence_length) const {
    return dynamic_scaling && sequence_length > dynamic_scaling->trained_length;
  }
  /// Returns `inverse_frequencies` after any dynamic scaling.
  std::vector<float> get_inverse_frequencies(size_t sequence_length) const;
  bool operator==(const RopeConfig&) const = default;
};

/// Returns theta^(-2i / head_dim), rounded at each step as transformers does.
std::vector<float> compute_inverse_frequencies(double theta, size_t head_dim);

/// The rotations of the positions below `position_count`. With dynamic scaling, they are those of a
/// sequence of that length.
class RopeTable {
 public:
  RopeTable(const RopeConfig& config, size_t position_count);

  size_t get_position_count() const { return values_.size() / head_dim_; }
  /// [2, head_dim / 2]: the cosines and then the sines.
  const float* get_row(size_t position) const { return &values_[position * head_dim_]; }

 private:
  size_t head_dim_;
  std::vector<float> values_;
};

}  // namespace gnomon::encoder
