#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/batch_encoder.h"
#include "gnomon/device.h"
#include "gnomon/device_matrix.h"
#include "gnomon/engine.h"
#include "gnomon/export.h"
#include "gnomon/list_argument.h"
#include "gnomon/matrix.h"
#include "gnomon/pooling.h"
#include "gnomon/precision.h"
#include "gnomon/progress.h"
#include "gnomon/tokenizer.h"

namespace gnomon {

namespace embedder {
class Model;
}

inline constexpr std::string_view kDefaultModel = "sentence-transformers/all-MiniLM-L6-v2";
/// The default model of new collections, and of file search on the command line.
inline constexpr std::string_view kDefaultSearchModel =
    "ibm-granite/granite-embedding-97m-multilingual-r2";

struct ModelOptions {
  /// Overrides the model's tokenizer.
  std::optional<Tokenizer> tokenizer = {};
  Device device = {};
  Precision precision = Precision::kAuto;
  Engine engine = Engine::kAuto;
  GraphOptions graph = {};
  /// The maximum sequence length, including special tokens. Defaults to the value that
  /// sentence-transformers uses for the model. It must not exceed the model's position limit.
  std::optional<size_t> max_length = {};
  /// If false, a text longer than `max_length` throws InvalidArgument instead of being truncated.
  bool truncate = true;
  /// Overrides the model's pooling mode. Rejected if the model's output is already pooled.
  std::optional<PoolingMode> pooling = {};
  /// Overrides whether vectors are L2-normalized.
  std::optional<bool> normalize = {};
  /// Truncates each vector to this many leading components, and renormalizes it if normalization is
  /// enabled.
  std::optional<size_t> dimensions = {};
  /// Thread count; 0 selects default_threads().
  size_t threads = 0;
  DownloadProgress on_download = {};
  /// A branch, tag or commit of a hub model; empty means "main". Rejected with a local path.
  std::string revision = {};
  /// These replace the model's query and document prompts. A Reranker rejects them.
  std::optional<std::string> query_prefix = {};
  std::optional<std::string> document_prefix = {};
};

/// The execution settings of a loaded model, with each `kAuto` resolved.
struct Runtime {
  Device device;
  Precision precision = Precision::kAuto;
  Engine engine = Engine::kAuto;
  /// A human-readable reason for the choice of `engine`.
  std::string reason;
  size_t threads = 0;
};

/// Selects the model's default, query or document prompt.
enum class TextKind { kAny, kQuery, kDocument };

struct EmbedOptions {
  /// Prepended to each text instead of the model's prompt.
  std::optional<std::string> prefix = {};
  /// A stop request makes the call throw Cancelled.
  std::stop_token stop = {};
  /// Reports completed texts.
  Progress on_progress = {};
};

/// The last hidden state of each token, before pooling.
struct TokenEmbeddings {
  /// [token_count, hidden_size], including special tokens and the prompt.
  Matrix vectors;
  /// [text_count + 1]. Text i has the rows from offsets[i] up to offsets[i + 1].
  std::vector<size_t> offsets;
};

/// The result of Embedder::tokenize.
struct TokenizedTexts {
  TokenBatch batch;
  /// The leading tokens of each sequence that pooling skips, for a model that excludes its prompt.
  size_t unpooled_token_count = 0;
};

/// Computes the same sentence embeddings as sentence-transformers. With the native engine on a CPU,
/// a vector is bitwise independent of its batch and of the thread count. Copies share one immutable
/// model, and all methods are thread-safe.
class GNOMON_API Embedder {
 public:
  /// `model` is a directory, a hub name or an .onnx file.
  explicit Embedder(const std::string& model, const ModelOptions& options = {});

  /// Returns [texts.size(), dimension()], in input order. Applies the model's default prompt.
  Matrix embed(const TextList& texts, const EmbedOptions& options = {}) const;
  /// Like `embed`, with the model's query prompt.
  Matrix embed_query(const TextList& texts, const EmbedOptions& options = {}) const;
  /// Like `embed`, with the model's document prompt.
  Matrix embed_document(const TextList& texts, const EmbedOptions& options = {}) const;

  /// Like `embed`, with the prompt for `kind`, but returns the vectors in GPU memory. Throws
  /// InvalidArgument if the model runs on the CPU.
  DeviceMatrix embed_on_device(const TextList& texts, TextKind kind = TextKind::kAny,
                               const EmbedOptions& options = {}) const;

  /// Returns sentence-transformers' `token_embeddings`, with the prompt for `kind`. Pooling and the
  /// modules after it do not apply. Throws InvalidArgument for a static model, or for a graph whose
  /// output is already pooled.
  TokenEmbeddings embed_tokens(const TextList& texts, TextKind kind = TextKind::kAny,
                               const EmbedOptions& options = {}) const;

  /// The two steps of `embed`, for a caller that forms batches by token count. `prefix` replaces
  /// the prompt for `kind`. If `truncate` is false, a text that is too long throws InvalidArgument.
  TokenizedTexts tokenize(std::span<const std::string_view> texts, TextKind kind = TextKind::kAny,
                          const std::optional<std::string>& prefix = {},
                          bool truncate = true) const;
  Matrix embed_tokenized(const TokenizedTexts& texts, const EmbedOptions& options = {}) const;

  /// Tokenizes with the tokenizer and truncation options of `encoder`. The model's prompt is not
  /// applied; `options.prefix` is. In this and the following overloads, a sequence that exceeds the
  /// model's position limit throws InvalidArgument and is never truncated.
  Matrix embed(const TextList& texts, const BatchEncoder& encoder,
               const EmbedOptions& options = {}) const;
  /// Embeds token ids as given, one row per sequence. `options.prefix` must be unset.
  Matrix embed(const EncodedBatch& batch, const EmbedOptions& options = {}) const;
  Matrix embed(const TokenBatch& batch, const EmbedOptions& options = {}) const;
  /// Embeds one sequence. Returns [dimension()].
  std::vector<float> embed_ids(const ListArgument<TokenId>& ids) const;

  /// Returns an embedder that shares this model's weights, and omits the final L2 normalization.
  Embedder without_normalization() const;

  /// Returns the prompt for `kind`, which may be empty.
  const std::string& get_prompt(TextKind kind) const;
  /// Returns the `prompts` of config_sentence_transformers.json, by name.
  const std::map<std::string, std::string>& get_saved_prompts() const;
  /// Returns sentence-transformers' name of the pooling mode. Several are joined by "+".
  std::string get_pooling_name() const;

  /// Returns the token count of `text`, capped at `max_count`. It includes the special tokens and
  /// `prefix`, which defaults to the prompt for `kind`.
  size_t count_tokens(std::string_view text, TextKind kind, size_t max_count,
                      const std::optional<std::string>& prefix = {}) const;
  /// Returns a hash of the weight files, including any adapter. Reads the files in full.
  std::string fingerprint() const;
  /// Returns a hash of the vocabulary and of the ids of fixed probe texts. It is independent of the
  /// file format and stable across releases. Empty if the model has no tokenizer.
  std::string tokenizer_fingerprint() const;
  /// Returns the hub commit that the model was loaded from. Empty for a local model.
  std::string commit() const;

  size_t dimension() const;
  /// Returns the maximum sequence length of a document, or kNoLimit.
  size_t max_length() const;
  const Runtime& runtime() const;
  /// Returns null if the model has no tokenizer.
  const Tokenizer* tokenizer() const;
  /// Returns the model's similarity function: "cosine", "dot", "euclidean" or "manhattan".
  const std::string& similarity() const;

 private:
  std::shared_ptr<const embedder::Model> model_;
};

}  // namespace gnomon
