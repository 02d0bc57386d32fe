#include "encoder/cpu/packed_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/parallel.h"
#include "encoder/cpu/attention.h"

namespace gnomon::encoder::cpu {
namespace {

PaddedNorm make_padded_norm(const NormWeights& weights) { return PaddedNorm(weights); }

/// The default precision must keep 1 - cosine below 1e-4. In bf16 it is about 1e-6 for each layer,
/// twice that if the weights are rounded too, and twice that again with a gate, which multiplies
/// two rounded values. Single texts reach twice the mean, so larger models use int16.
Precision select_precision(const Transformer& model, Precision requested) {
  constexpr size_t kMaxBf16ErrorPpm = 24;
  const Precision precision = resolve_cpu_precision(requested);
  if (requested != Precision::kAuto || precision != Precision::kBF16) return precision;
  size_t error_ppm = 0;
  for (const LayerWeights& layer : model.layers) {
    const bool rounds_weights = layer.feed_forward.up_proj[0].weight.type != DataType::kBF16;
    error_ppm += (rounds_weights ? 2 : 1) * (layer.config.feed_forward.is_gated ? 2 : 1);
  }
  return error_ppm <= kMaxBf16ErrorPpm ? precision : Precision::kInt16;
}

/// A huge channel of the keys would take most of their int16 range. Moving a power of two from the
/// key norm's weight to the query norm's changes no score. RoPE needs one factor for each pair.
void balance_query_and_key_norms(PaddedNorm& query_norm, PaddedNorm& key_norm) {
  const size_t pair_count = key_norm.size / 2;
  for (size_t i = 0; i < pair_count; ++i) {
    const auto get_magnitude = [&](const PaddedNorm& norm) {
      return std::max(std::abs(norm.weight[i]), std::abs(norm.weight[i + pair_count]));
    };
    const float exponent = std::log2(get_magnitude(key_norm) / get_magnitude(query_norm)) / 2;
    if (std::isnan(exponent)) continue;
    const float factor = std::exp2(std::round(std::clamp(exponent, -16.0F, 16.0F)));
    for (const size_t channel : {i, i + pair_count}) {
      query_norm.weight[channel] *= factor, query_norm.bias[channel] *= factor;
      key_norm.weight[channel] /= factor, key_norm.bias[channel] /= factor;
    }
  }
}

/// Packs the linear layers of `layers` in parallel.
void pack_layers(std::span<const LayerWeights> layers, Precision precision, size_t thread_count,
                 std::vector<PackedLayer>& output) {
  std::vector<const FusedWeights*> sources;
  const auto collect_linear = [&](const FusedWeights& weights) {
    return sources.emplace_back(&weights);
  };
  for (const LayerWeights& layer : layers)
    convert_layer(layer, collect_linear, [](const NormWeights& /*norm*/) { return true; });
  std::vector<LinearPtr> linears(sources.size());
  parallel_for(sources.size(), thread_count, [&](size_t i, size_t /*worker*/) {
    linears[i] = make_linear(*sources[i], precision);
  });
  const auto take_linear = [&](const FusedWeights& weights) {
    return std::move(linears[std::ranges::find(sources, &weights) - sources.begin()]);
  };
  for (const LayerWeights& layer : layers) {
    auto& attention =
        output.emplace_back(convert_layer(layer, take_linear, make_padded_norm)).attention;
    if (attention.query_norm && attention.key_norm)
      balance_query_and_key_norms(*attention.query_norm, *attention.key_norm);
  }
}

}  // namespace

PaddedNorm::PaddedNorm(const NormWeights& weights)
    : config(weights.config),
      size(weights.size),
      weight(get_padded_size(size)),
      bias(weight.size()) {
  const auto& [stored_weight, stored_bias] = weights.parameters;
  if (stored_weight.rows > 0) stored_weight.read_row(0, weight.data());
  for (size_t i = 0; i < size; ++i) weight[i] += stored_weight.rows > 0 ? config.weight_offset : 1;
  if (stored_bias.rows > 0) stored_bias.read_row(0, bias.data());
}

PackedModel::PackedModel(Transformer model, Precision requested_precision, size_t thread_count)
    : source(std::move(model)),
      precision(select_precision(source, requested_precision)),
      position_bias(source, kKeyPadding),
      embedding_norm(transform_optional(source.embedding_norm, make_padded_norm)),
      final_norm(transform_optional(source.final_norm, make_padded_norm)),
      final_proj(source.final_proj ? make_linear({*source.final_proj}, precision) : nullptr) {
  // Evicting each group of layers as it is packed keeps the peak memory near the file's size.
  const size_t group_size = std::max<size_t>(2, thread_count / 4);
  for (size_t begin = 0; begin < source.layers.size(); begin += group_size) {
    const size_t end = std::min(begin + group_size, source.layers.size());
    pack_layers(std::span(source.layers).subspan(begin, end - begin), precision, thread_count,
                layers);
    for (size_t i = begin; i < end; ++i) source.evict_layer_weights(i);
  }
}

std::shared_ptr<const RopeTable> PackedModel::get_rope_table(const RopeConfig& config,
                                                             size_t length) const {
  if (config.depends_on_length(length)) return std::make_shared<RopeTable>(config, length);
  const std::scoped_lock lock(rope_mutex_);
  auto entry = std::ranges::find_if(rope_tables_, [&](auto& pair) { return pair.first == config; });
  if (entry == rope_tables_.end()) entry = rope_tables_.emplace(entry, config, nullptr);
  if (!entry->second || entry->second->get_position_count() < length) {
    const size_t limit = config.dynamic_scaling ? config.dynamic_scaling->trained_length : kNoLimit;
    entry->second = std::make_shared<RopeTable>(config, std::min(std::bit_ceil(length), limit));
  }
  return entry->second;
}

}  // namespace gnomon::encoder::cpu
