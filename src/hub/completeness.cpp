#include "hub/completeness.h"

#include <algorithm>
#include <map>

#include "core/files.h"
#include "formats/json.h"
#include "gnomon/error.h"

namespace gnomon {
namespace {

namespace fs = std::filesystem;
using Presence = CachedCommit::Presence;

enum class FileExpectation {
  /// Other cached files imply that the repository has it.
  kImplied,
  /// Many repositories have it, and it changes the vectors.
  kCommon,
};

/// The files that define a model's pipeline, as inferred from the cached files.
struct PipelineFiles {
  std::map<std::string, FileExpectation> files;
  fs::path encoder_directory;

  void add_files(const fs::path& directory, std::initializer_list<const char*> names,
                 FileExpectation expectation) {
    for (const char* name : names) files[(directory / name).lexically_normal()] = expectation;
  }
};

bool has_any_file(const CachedCommit& cache, std::initializer_list<const char*> files) {
  return std::ranges::any_of(files,
                             [&](const char* file) { return is_file(cache.get_path(file)); });
}

template <class DirectoryIterator>
bool has_extension(const fs::path& directory, std::string_view extension) {
  std::error_code error;
  for (DirectoryIterator entry(directory, error); !error && entry != DirectoryIterator();
       entry.increment(error)) {
    if (entry->path().extension() == extension && is_file(entry->path())) return true;
  }
  return false;
}

void add_module_files(const fs::path& modules_path, PipelineFiles& pipeline) try {
  using enum FileExpectation;
  const JsonDocument modules = JsonDocument::read(modules_path);
  for (const Json module : modules.root()) {
    const std::string_view type = module["type"].string();
    const fs::path directory = module["path"].string();
    if (type.ends_with(".Transformer")) {
      pipeline.encoder_directory = directory;
      pipeline.add_files(directory,
                         {"config.json", "sentence_bert_config.json", "tokenizer_config.json"},
                         kImplied);
      pipeline.add_files(directory, {"tokenizer.json"}, kCommon);
    } else if (type.ends_with(".StaticEmbedding")) {
      pipeline.encoder_directory = directory;
      pipeline.add_files(directory, {"tokenizer.json"}, kImplied);
    } else if (type.ends_with(".Pooling") || type.ends_with(".Dense")) {
      pipeline.add_files(directory, {"config.json"}, kImplied);
    }
  }
} catch (const FormatError&) {  // NOLINT(bugprone-empty-catch)
  // The model loader reports an invalid modules.json.
}

PipelineFiles infer_pipeline_files(const CachedCommit& cache) {
  using enum FileExpectation;
  PipelineFiles pipeline;
  if (const auto modules_path = cache.find_file("modules.json")) {
    pipeline.add_files("", {"config_sentence_transformers.json"}, kCommon);
    add_module_files(*modules_path, pipeline);
  } else {
    const bool has_module_files =
        has_any_file(cache, {"config_sentence_transformers.json", "sentence_bert_config.json",
                             "1_Pooling/config.json"});
    pipeline.add_files("", {"modules.json"}, has_module_files ? kImplied : kCommon);
    pipeline.add_files("", {"config.json", "tokenizer_config.json", "tokenizer.json"}, kCommon);
  }
  if (is_file(cache.get_path(pipeline.encoder_directory / "adapter_model.safetensors")))
    pipeline.add_files(pipeline.encoder_directory, {"adapter_config.json"}, kImplied);
  return pipeline;
}

bool has_weights(const CachedCommit& cache, const PipelineFiles& pipeline) {
  return has_extension<fs::directory_iterator>(cache.get_path(pipeline.encoder_directory),
                                               ".safetensors") ||
         has_extension<fs::recursive_directory_iterator>(cache.get_path(), ".onnx");
}

/// Only sentence-transformers and a download of the whole repository fetch these two files, and
/// both request every pipeline file.
bool is_full_download(const CachedCommit& cache) {
  return has_any_file(cache, {"README.md", ".gitattributes"}) &&
         !has_extension<fs::directory_iterator>(cache.get_directory() / "blobs", ".incomplete");
}

}  // namespace

bool is_model_cached(const CachedCommit& cache) {
  const PipelineFiles pipeline = infer_pipeline_files(cache);
  return has_weights(cache, pipeline) &&
         std::ranges::all_of(pipeline.files, [&](const auto& entry) {
           const auto& [file, expectation] = entry;
           const Presence presence = cache.get_presence(file);
           if (presence == Presence::kUnknown)
             return expectation == FileExpectation::kCommon && is_full_download(cache);
           return presence == Presence::kAbsent || is_file(cache.get_path(file));
         });
}

bool can_assume_absent(const CachedCommit& cache, const std::string& file, bool is_offline) {
  if (cache.get_presence(file) == Presence::kPresent) return false;
  const PipelineFiles pipeline = infer_pipeline_files(cache);
  const auto entry = pipeline.files.find(file);
  if (entry == pipeline.files.end()) return true;
  if (entry->second == FileExpectation::kImplied || !has_weights(cache, pipeline)) return false;
  // Model loaders write absence markers, so a cache without any contains files that the user
  // selected explicitly.
  const bool is_selected_by_user =
      is_offline && !cache.has_absence_markers() && !has_any_file(cache, {"modules.json"});
  return is_selected_by_user || is_full_download(cache);
}

}  // namespace gnomon
