#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gnomon/collection.h"
#include "gnomon/reranker.h"
#include "gnomon/text_reader.h"
#include "server/settings.h"
#include "support/progress_bar.h"

namespace gnomon::cli {

/// The options for printing hits and paths as text.
struct OutputFormat {
  bool lists_files = false;
  bool uses_null_terminator = false;
  size_t context_line_count = 0;
  /// If unset, it depends on the terminal.
  std::optional<bool> uses_color;
};

/// The parsed command-line options of all subcommands.
struct Arguments {
  /// `search` and `index` default to kDefaultSearchModel instead; see `select_model`.
  std::string model{kDefaultModel};
  bool has_model_option = false;
  std::string revision;
  std::string device = "auto";
  std::string precision = "auto";
  std::string engine = "auto";
  std::string graph;
  std::string tokenizer;
  std::optional<std::string> query_prefix;
  std::optional<std::string> document_prefix;
  size_t thread_count = 0;

  std::string query;
  std::vector<std::filesystem::path> paths;
  size_t k = 10;
  bool json = false;
  OutputFormat output_format;
  std::filesystem::path vectors;
  std::filesystem::path queries;
  std::optional<std::string> metric;
  std::optional<double> recall;
  bool rerank = false;
  std::optional<std::string> reranker;

  std::optional<std::string> mode;
  std::optional<std::string> where;
  std::vector<std::filesystem::path> under;
  std::optional<float> mmr;
  std::optional<size_t> max_per_document;
  std::optional<float> min_score;
  CollectionModel collection_model;
  /// Also holds --include and --exclude for the commands that filter by them.
  UpdateOptions update;
  bool watch = false;
  bool lists_all = false;
  std::vector<std::string> ids;
  std::filesystem::path collection;
  server::Settings server;

  std::filesystem::path input = "-";
  std::filesystem::path output;
  TextReader::Format format = TextReader::Format::kAuto;
  std::optional<TextKind> text_kind;
  bool no_special_tokens = false;
  std::string pattern;

  /// Returns the value of --model, or `default_model` without that option.
  std::string select_model(std::string_view default_model) const;
  /// `text_bytes` is the input size. With --device auto, a small input runs on the CPU to avoid the
  /// GPU startup time.
  Embedder load_embedder(ProgressBar& progress_bar, size_t text_bytes,
                         std::string_view default_model = kDefaultModel) const;
  std::optional<Reranker> load_reranker(ProgressBar& progress_bar, size_t text_bytes) const;
  Tokenizer load_tokenizer(ProgressBar& progress_bar) const;
  CollectionOptions make_collection_options(ProgressBar& progress_bar, size_t text_bytes,
                                            bool create_if_missing) const;
  /// Returns --where, --under, --include and --exclude. Rejects an empty value.
  DocumentFilter make_document_filter() const;
};

}  // namespace gnomon::cli
