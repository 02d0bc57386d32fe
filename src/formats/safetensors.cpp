#include "formats/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/enum_names.h"
#include "formats/safetensors_header.h"

namespace gnomon {
namespace {

constexpr EnumNames<DataType, 5> kSafetensorsDataTypes = {{{"F32", DataType::kF32},
                                                           {"F16", DataType::kF16},
                                                           {"BF16", DataType::kBF16},
                                                           {"F64", DataType::kF64},
                                                           {"I8", DataType::kInt8}}};

/// A workload reads few rows of a multilingual embedding table, so copying all of it would waste
/// startup time and memory.
bool is_loaded_lazily(std::string_view tensor_name, size_t size) {
  constexpr size_t kMinLazySize = size_t{128} << 20;
  return size >= kMinLazySize && tensor_name.find("embed") != tensor_name.npos;
}

/// A multimodal checkpoint's other encoders are never read.
bool is_for_other_modality(std::string_view tensor_name) {
  return tensor_name.starts_with("vision_tower.") || tensor_name.starts_with("audio_tower.");
}

}  // namespace

std::shared_ptr<const FileSnapshot> Safetensors::add_file(const std::filesystem::path& path,
                                                          size_t thread_count) {
  std::optional<SafetensorsHeader> header;
  auto snapshot = std::make_shared<const FileSnapshot>(path, thread_count, [&](const File& file) {
    std::vector<ByteRange> deferred_ranges;
    for (const auto& [name, entry] : header.emplace(file).entries) {
      if (is_loaded_lazily(name, entry.range.size) || is_for_other_modality(name))
        deferred_ranges.push_back(entry.range);
    }
    return deferred_ranges;
  });
  const std::string_view bytes = snapshot->get_bytes();
  if (!bytes.starts_with(header->bytes)) snapshot->throw_modified();
  snapshots_.push_back(snapshot);
  last_path_ = path.native();
  for (auto& [name, entry] : header->entries) {
    if (entry.range.offset + entry.range.size > bytes.size()) snapshot->throw_modified();
    entries_.insert_or_assign(name, Entry{std::move(entry.dtype), std::move(entry.shape),
                                          bytes.substr(entry.range.offset, entry.range.size),
                                          snapshot.get(), last_path_});
  }
  return snapshot;
}

const Safetensors::Entry& Safetensors::get_entry(std::string_view name) const {
  const auto iterator = entries_.find(name);
  if (iterator == entries_.end()) throw_error<FormatError>("{} has no tensor {}", last_path_, name);
  const Entry& entry = iterator->second;
  if (!is_loaded_lazily(name, entry.bytes.size())) entry.snapshot->load(entry.bytes);
  return entry;
}

Tensor Safetensors::get_tensor(std::string_view name,
                               std::initializer_list<size_t> expected_shape) const {
  const Entry& entry = get_entry(name);
  const std::string label = fmt::format("{}: {}", entry.path, name);
  if (!std::ranges::equal(entry.shape, expected_shape)) {
    throw_error<FormatError>("{} has shape {}; expected {}", label, entry.shape,
                             std::vector(expected_shape));
  }
  Tensor tensor{entry.bytes.data(),
                parse_enum<FormatError>(kSafetensorsDataTypes, label + "'s dtype", entry.dtype),
                expected_shape.size() == 2 ? entry.shape.front() : 1, entry.shape.back()};
  const size_t expected_size = saturating_multiply(saturating_multiply(tensor.rows, tensor.columns),
                                                   get_element_size(tensor.type));
  if (expected_size != entry.bytes.size()) {
    throw_error<FormatError>("{} has {} bytes, but its shape needs {}", label, entry.bytes.size(),
                             expected_size);
  }
  if (is_loaded_lazily(name, expected_size)) tensor.lazy_source = entry.snapshot;
  return tensor;
}

Tensor Safetensors::get_matrix(std::string_view name) const {
  const Entry& entry = get_entry(name);
  if (entry.shape.size() != 2 || entry.bytes.empty()) {
    throw_error<FormatError>("{}: {} has shape {}; expected a non-empty matrix", entry.path, name,
                             entry.shape);
  }
  return get_tensor(name, {entry.shape[0], entry.shape[1]});
}

std::vector<size_t> Safetensors::read_indices(std::string_view name, size_t limit) const {
  const Entry& entry = get_entry(name);
  const size_t element_size =
      parse_enum<FormatError>(EnumNames<size_t, 2>{{{"I32", 4}, {"I64", 8}}},
                              fmt::format("{}: {}'s dtype", entry.path, name), entry.dtype);
  std::vector<size_t> values(entry.bytes.size() / element_size);
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&values[i], &entry.bytes[i * element_size], element_size);
    if (values[i] >= limit)
      throw_error<FormatError>("{}: {}[{}] is {}; expected a value below {}", entry.path, name, i,
                               values[i], limit);
  }
  return values;
}

}  // namespace gnomon
