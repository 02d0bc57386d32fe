#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "collection/segments.h"
#include "documents/token_budget.h"
#include "embedder/model_tokenizer.h"
#include "gnomon/collection.h"

namespace gnomon::collection {

/// The model that computed a collection's vectors. It is identified by hashes of its weights and
/// its tokenizer, and by its probe vector: the embedding of a fixed text, which depends on the
/// prompts and the pooling.
///
/// A collection of the caller's vectors has a vector format but no model. An undecided collection
/// has neither, and no documents.
class CollectionEmbedder {
 public:
  explicit CollectionEmbedder(CollectionOptions options) : options_(std::move(options)) {}

  /// For a new collection: loads the model specified in the options.
  void load_initial_model();
  void write_settings(sqlite::Database& database) const;
  /// For a new collection without a model. If `dimension` is unset, it stays undecided.
  void write_format_settings(sqlite::Database& database, std::optional<size_t> dimension) const;
  static bool is_undecided(sqlite::Database& database);
  /// Rejects options that differ from the stored settings.
  void read_settings(sqlite::Database& database);
  /// Throws if the stored model settings have changed since `read_settings`.
  void check_settings(sqlite::Database& database) const;
  /// Once the model is verified, adds the settings that a migrated collection lacks, and the new
  /// path of a model that has moved.
  void complete_settings(sqlite::Database& database) const;

  bool is_undecided() const { return vector_format_.dimension == 0; }
  /// Throws InvalidArgument, which names the alternatives, if the collection has no model.
  void check_has_model() const;
  /// Throws InvalidArgument unless `vectors` fit the collection. `name` is the parameter's name.
  void check_dimension(MatrixView vectors, std::string_view name) const;
  /// Loads and verifies the model on first use.
  const Embedder& get_embedder() const;
  /// Returns the budget for splitting documents. Unless the model is loaded already, it loads and
  /// verifies only the tokenizer and the prompts, on which alone the passages depend.
  documents::TokenBudget create_token_budget() const;
  /// For a forked child: leaks the model, whose locks another thread may have held.
  void abandon_model();

  /// The `max_length` argument of `split_passages`.
  size_t passage_length() const { return passage_length_; }
  const VectorFormat& vector_format() const { return vector_format_; }

 private:
  struct LoadedModel {
    std::mutex mutex;
    std::optional<Embedder> embedder;
    /// Set only if it is verified, and was needed before `embedder`.
    std::optional<embedder::ModelTokenizer> tokenizer;
    std::string tokenizer_hash;
    /// Shape [1, dimension]. Computed on first use.
    std::optional<Matrix> probe;
    std::atomic<bool> is_verified = false;
  };

  ModelOptions get_model_options(const std::string& revision, Engine engine) const;
  std::optional<embedder::ModelTokenizer> load_verified_tokenizer() const;
  Embedder load_model(const std::string& revision, Engine engine = Engine::kAuto) const;
  void read_model_settings(sqlite::Database& database);
  void check_model_settings(sqlite::Database& database) const;
  Embedder load_recorded_revision(Engine engine) const;
  Embedder load_recorded_model() const;
  static const Matrix& get_probe(LoadedModel& model);
  void verify_model(LoadedModel& model) const;

  CollectionOptions options_;
  VectorFormat vector_format_{};
  size_t passage_length_ = kMaxPassageLength;
  std::string path_;
  std::string recorded_name_;
  std::string recorded_commit_;
  std::string weights_hash_;
  std::optional<std::string> tokenizer_hash_;
  std::optional<std::string> input_settings_;
  std::vector<float> probe_;
  std::unique_ptr<LoadedModel> loaded_ = std::make_unique<LoadedModel>();
};

}  // namespace gnomon::collection
