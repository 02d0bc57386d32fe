#include "collection/collection_embedder.h"

#include <cmath>
#include <cstring>

#include "collection/passage_length.h"
#include "collection/schema.h"
#include "collection/vector_similarity.h"
#include "core/bytes.h"
#include "core/errors.h"

namespace gnomon::collection {
namespace {

/// Its vector is stored as the setting `probe`, so changing it would change the file format.
constexpr std::string_view kProbeText =
    "The Shadow of a gnomon, 12 cm tall, points north at noon: tôt ou tard, тень, 日晷!";
/// The maximum squared distance from the stored probe vector, relative to that vector's squared
/// norm. Every precision is within it.
constexpr double kProbeTolerance = 0.03;

/// Calls `visit(key, member)` for each option that is stored verbatim.
template <class Model, class Visit>
void for_each_option(Model& model, const Visit& visit) {
  visit("graph", model.graph);
  visit("max_length", model.max_length);
  visit("dimensions", model.dimensions);
  visit("query_prefix", model.query_prefix);
  visit("document_prefix", model.document_prefix);
}

template <class T>
std::optional<std::string> format_option(const std::optional<T>& value) {
  return value ? std::optional(fmt::format("{}", *value)) : std::nullopt;
}

void parse_option(const std::string& text, std::optional<std::string>& value) { value = text; }
void parse_option(const std::string& text, std::optional<size_t>& value) {
  value = std::strtoull(text.c_str(), nullptr, 10);
}

size_t read_passage_length(sqlite::Database& database) {
  std::optional<size_t> length;
  if (const auto text = read_setting(database, "passage_length")) parse_option(*text, length);
  return length.value_or(kMaxPassageLength);
}

double compute_relative_distance(std::span<const float> actual, std::span<const float> expected) {
  double squared_distance = 0, squared_norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    squared_distance += std::pow(actual[i] - expected[i], 2);
    squared_norm += std::pow(expected[i], 2);
  }
  return squared_distance == 0 ? 0 : squared_distance / squared_norm;
}

/// Formats the stored setting `input`: model settings that do not affect the probe vector.
template <class Model>
std::string format_input_settings(const Model& model, size_t max_length) {
  return fmt::format("max_length = {}, {} tokens in an empty query and {} in an empty document",
                     max_length, model.count_tokens("", TextKind::kQuery, kNoLimit),
                     model.count_tokens("", TextKind::kDocument, kNoLimit));
}
std::string format_input_settings(const Embedder& model) {
  return format_input_settings(model, model.max_length());
}
size_t parse_max_length(const std::string& input_settings) {
  return std::strtoull(input_settings.c_str() + (input_settings.find('=') + 1), nullptr, 10);
}

void check_replaced_setting(const std::string& path, std::string_view key, bool is_unchanged) {
  if (is_unchanged) return;
  throw_error<FormatError>(
      "{} was replaced by a collection with other model settings ({:?} differs); open it again",
      path, key);
}

std::string normalize_model_name(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::exists(name, ignored)
             ? std::filesystem::absolute(name).lexically_normal().native()
             : name;
}

}  // namespace

ModelOptions CollectionEmbedder::get_model_options(const std::string& revision,
                                                   Engine engine) const {
  const CollectionModel& model = options_.model;
  return {.device = options_.device,
          .precision = options_.precision,
          .engine = engine,
          .graph = {.file = model.graph.value_or("")},
          .max_length = model.max_length,
          .dimensions = model.dimensions,
          .threads = options_.threads,
          .on_download = options_.on_download,
          .revision = revision,
          .query_prefix = model.query_prefix,
          .document_prefix = model.document_prefix};
}

Embedder CollectionEmbedder::load_model(const std::string& revision, Engine engine) const {
  return Embedder(*options_.model.name, get_model_options(revision, engine));
}

Embedder CollectionEmbedder::load_recorded_revision(Engine engine) const {
  const CollectionModel& model = options_.model;
  if (model.revision || model.name != recorded_name_ || recorded_commit_.empty())
    return load_model(model.revision.value_or(""), engine);
  try {
    return load_model(recorded_commit_, engine);
  } catch (const Error&) {
    // The hub or a mirror may no longer have that commit. The latest one is verified like any copy.
    const std::exception_ptr original_error = std::current_exception();
    try {
      return load_model("", engine);
    } catch (const Error&) {
      std::rethrow_exception(original_error);
    }
  }
}

Embedder CollectionEmbedder::load_recorded_model() const {
  Embedder embedder = load_recorded_revision(Engine::kAuto);
  if (embedder.fingerprint() == weights_hash_ || embedder.runtime().engine == Engine::kOnnx)
    return embedder;
  // A release without this architecture embedded with the model's ONNX export.
  try {
    Embedder graph_embedder = load_recorded_revision(Engine::kOnnx);
    return graph_embedder.fingerprint() == weights_hash_ ? graph_embedder : embedder;
  } catch (const Error&) {
    return embedder;  // `verify_model` reports the mismatch.
  }
}

const Matrix& CollectionEmbedder::get_probe(LoadedModel& model) {
  if (!model.probe) model.probe = model.embedder->embed_document({&kProbeText, 1});
  return *model.probe;
}

void CollectionEmbedder::load_initial_model() {
  if (loaded_->embedder) return;
  options_.model.name =
      normalize_model_name(options_.model.name.value_or(std::string(kDefaultSearchModel)));
  const Embedder& model =
      loaded_->embedder.emplace(load_model(options_.model.revision.value_or("")));
  // Both throw for an unusable model, before the file is created.
  if (!options_.metric) get_model_metric(model);
  get_probe(*loaded_);
}

void CollectionEmbedder::write_settings(sqlite::Database& database) const {
  const Embedder& model = *loaded_->embedder;
  write_setting(database, "model", *options_.model.name);
  write_setting(database, "commit", model.commit());
  write_setting(database, "weights", model.fingerprint());
  write_setting(database, "tokenizer", model.tokenizer_fingerprint());
  write_setting(database, "input", format_input_settings(model));
  if (!read_setting(database, "metric")) {
    write_setting(database, "metric",
                  name_of(options_.metric ? *options_.metric : get_model_metric(model)));
  }
  write_setting(database, "probe", sqlite::Blob{view_bytes(get_probe(*loaded_).values())});
  for_each_option(options_.model, [&](std::string_view key, const auto& value) {
    if (value) write_setting(database, key, *format_option(value));
  });
  // An explicit max_length overrides the default passage length.
  if (const size_t length = select_passage_length(model);
      !options_.model.max_length && length != kMaxPassageLength)
    write_setting(database, "passage_length", std::to_string(length));
}

void CollectionEmbedder::write_format_settings(sqlite::Database& database,
                                               std::optional<size_t> dimension) const {
  if (dimension) write_setting(database, "dimension", std::to_string(*dimension));
  if ((dimension || options_.metric) && !read_setting(database, "metric"))
    write_setting(database, "metric", name_of(options_.metric.value_or(Metric::kCosine)));
}

bool CollectionEmbedder::is_undecided(sqlite::Database& database) {
  return !database.run(
      "SELECT 1 FROM settings WHERE key IN ('model', 'probe', 'dimension') "
      "UNION ALL SELECT 1 FROM documents");
}

void CollectionEmbedder::read_settings(sqlite::Database& database) {
  path_ = database.path();
  // Read first, since another process may write the other settings at any time until it is false.
  const bool has_format = !is_undecided(database);
  const auto metric = read_setting(database, "metric");
  vector_format_.metric = metric || has_format ? parse_metric(metric.value_or(""))
                                               : options_.metric.value_or(Metric::kCosine);
  if (options_.metric && options_.metric != vector_format_.metric) {
    throw_error<InvalidArgument>("metric is {:?}, but {} was created with {:?}",
                                 name_of(*options_.metric), path_, *metric);
  }
  if (!has_format) return;
  const auto dimension = read_setting(database, "dimension");
  if (!dimension) return read_model_settings(database);
  vector_format_.dimension = std::strtoull(dimension->c_str(), nullptr, 10);
  if (vector_format_.dimension == 0 || vector_format_.dimension > Index::kMostColumns)
    throw_error<FormatError>("{} is corrupt: its setting \"dimension\" is {:?}", path_, *dimension);
  if (options_.model != CollectionModel()) check_has_model();
}

void CollectionEmbedder::check_has_model() const {
  if (!probe_.empty()) return;
  throw_error<InvalidArgument>(
      "{} has no model to embed text with, since its vectors were supplied by the caller; pass "
      "vectors, search in keyword mode, or embed the texts with copy(path, model=...)",
      path_);
}

void CollectionEmbedder::check_dimension(MatrixView vectors, std::string_view name) const {
  if (vectors.columns() == vector_format_.dimension) return;
  throw_error<InvalidArgument>("{} has dimension {}, but the vectors of {} have dimension {}", name,
                               vectors.columns(), path_, vector_format_.dimension);
}

void CollectionEmbedder::read_model_settings(sqlite::Database& database) {
  recorded_name_ = read_setting(database, "model").value_or("");
  recorded_commit_ = read_setting(database, "commit").value_or("");
  weights_hash_ = read_setting(database, "weights").value_or("");
  tokenizer_hash_ = read_setting(database, "tokenizer");
  input_settings_ = read_setting(database, "input");
  const std::string probe = read_setting(database, "probe").value_or("");
  probe_.resize(probe.size() / sizeof(float));
  if (probe_.empty())
    throw_error<FormatError>("{} is corrupt: its setting \"probe\" is missing", path_);
  std::memcpy(probe_.data(), probe.data(), view_bytes(probe_).size());
  vector_format_.dimension = probe_.size();
  passage_length_ = read_passage_length(database);
  for_each_option(options_.model, [&](std::string_view key, auto& value) {
    const auto recorded = read_setting(database, key);
    if (value && format_option(value) != recorded) {
      throw_error<InvalidArgument>(
          "{} is {:?}, but {} was created with {}", key, *format_option(value), path_,
          recorded ? fmt::format("{:?}", *recorded) : "the model's default");
    }
    if (!recorded || value) return;
    parse_option(*recorded, value);
    // If another process created the collection first, the model was loaded without this option.
    loaded_ = std::make_unique<LoadedModel>();
  });
  options_.model.name =
      options_.model.name ? normalize_model_name(*options_.model.name) : recorded_name_;
  if (options_.model.name != recorded_name_ || options_.model.revision) get_embedder();
}

void CollectionEmbedder::check_settings(sqlite::Database& database) const {
  if (is_undecided()) return;
  if (probe_.empty()) {
    check_replaced_setting(
        path_, "dimension",
        read_setting(database, "dimension") == std::to_string(vector_format_.dimension));
  } else {
    check_model_settings(database);
  }
  check_replaced_setting(path_, "metric",
                         read_setting(database, "metric") == name_of(vector_format_.metric));
}

void CollectionEmbedder::check_model_settings(sqlite::Database& database) const {
  const auto tokenizer_hash = read_setting(database, "tokenizer");
  const std::string probe_bytes = read_setting(database, "probe").value_or("");
  std::vector<float> probe(probe_.size());
  std::memcpy(probe.data(), probe_bytes.data(),
              std::min(probe_bytes.size(), view_bytes(probe).size()));
  const auto check_setting = [&](std::string_view key, bool is_unchanged) {
    check_replaced_setting(path_, key, is_unchanged);
  };
  check_setting("weights", read_setting(database, "weights") == weights_hash_);
  check_setting("tokenizer",
                !tokenizer_hash || !tokenizer_hash_ || tokenizer_hash == tokenizer_hash_);
  check_setting("probe", probe_bytes.size() == view_bytes(probe).size() &&
                             compute_relative_distance(probe, probe_) <= kProbeTolerance);
  for_each_option(options_.model, [&](std::string_view key, const auto& value) {
    check_setting(key, read_setting(database, key) == format_option(value));
  });
  check_setting("passage_length", read_passage_length(database) == passage_length_);
}

void CollectionEmbedder::complete_settings(sqlite::Database& database) const {
  if (!loaded_->is_verified) return;
  if (recorded_name_.starts_with('/') && !find_status(recorded_name_))
    write_setting(database, "model", *options_.model.name);
  if (read_setting(database, "tokenizer")) return;
  write_setting(database, "input", format_input_settings(*loaded_->embedder));
  write_setting(database, "tokenizer", loaded_->tokenizer_hash);
  if (options_.model.name == recorded_name_)
    write_setting(database, "commit", loaded_->embedder->commit());
}

void CollectionEmbedder::verify_model(LoadedModel& model) const {
  const auto reject = [&](std::string_view difference,
                          std::string_view remedy =
                              "specify the original model, or index into a new collection") {
    throw_error<InvalidArgument>("{} was created with {}{}{}, and model {} has {}; {}", path_,
                                 recorded_name_, recorded_commit_.empty() ? "" : " at commit ",
                                 recorded_commit_, *options_.model.name, difference, remedy);
  };
  if (model.embedder->fingerprint() != weights_hash_) reject("other weights");
  model.tokenizer_hash = model.embedder->tokenizer_fingerprint();
  if (tokenizer_hash_ && model.tokenizer_hash != tokenizer_hash_) reject("another tokenizer");
  if (const std::string settings = format_input_settings(*model.embedder);
      input_settings_ && settings != input_settings_)
    reject(fmt::format("{}, instead of {}", settings, *input_settings_));
  const Matrix& probe = get_probe(model);
  if (probe.columns() != probe_.size())
    reject(fmt::format("dimension {} instead of {}", probe.columns(), probe_.size()));
  if (const double distance = compute_relative_distance(probe.values(), probe_);
      distance > kProbeTolerance) {
    reject(fmt::format("an embedding mismatch (relative squared distance {:.3g} > {})", distance,
                       kProbeTolerance),
           "check the tokenizer, prompts and pooling");
  }
}

const Embedder& CollectionEmbedder::get_embedder() const {
  LoadedModel& model = *loaded_;
  if (model.is_verified) return *model.embedder;
  check_has_model();
  const std::scoped_lock lock(model.mutex);
  if (!model.is_verified) {
    if (!model.embedder) model.embedder = load_recorded_model();
    verify_model(model);
    model.is_verified = true;
  }
  return *model.embedder;
}

/// Returns nullopt on any failure, which `get_embedder` then either resolves or reports.
std::optional<embedder::ModelTokenizer> CollectionEmbedder::load_verified_tokenizer() const try {
  if (!tokenizer_hash_ || !input_settings_) return std::nullopt;
  embedder::ModelTokenizer tokenizer(*options_.model.name,
                                     get_model_options(recorded_commit_, Engine::kAuto));
  if (tokenizer.compute_fingerprint() != tokenizer_hash_ ||
      format_input_settings(tokenizer, parse_max_length(*input_settings_)) != input_settings_)
    return std::nullopt;
  return tokenizer;
} catch (const Error&) {
  return std::nullopt;
}

documents::TokenBudget CollectionEmbedder::create_token_budget() const {
  LoadedModel& model = *loaded_;
  std::unique_lock lock(model.mutex);
  if (!model.embedder && !model.tokenizer) model.tokenizer = load_verified_tokenizer();
  const bool uses_embedder = model.embedder || !model.tokenizer;
  lock.unlock();
  if (uses_embedder) return {get_embedder(), {.max_length = passage_length_}};
  return {[&model](std::string_view input, size_t max_count) {
            return model.tokenizer->count_tokens(input, TextKind::kDocument, max_count);
          },
          std::min(passage_length_, parse_max_length(*input_settings_))};
}

void CollectionEmbedder::abandon_model() {
  std::ignore = loaded_.release();
  loaded_ = std::make_unique<LoadedModel>();
}

}  // namespace gnomon::collection
