#include <map>

#include "cli/options/command_options.h"

namespace gnomon::cli {
namespace {

void add_hit_format_options(CLI::App& command, Arguments& arguments) {
  OutputFormat& format = arguments.output_format;
  auto* json_option = command.add_flag("--json", arguments.json, "Print hits as JSON Lines");
  auto* list_option = command
                          .add_flag("-l,--files-with-matches", format.lists_files,
                                    "Print only the paths of the best k files")
                          ->excludes(json_option)
                          ->excludes("--max-per-document");
  add_null_option(command, arguments)->needs(list_option);
  command
      .add_option("-C,--context", format.context_line_count,
                  "Number of lines to print before and after each snippet")
      ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""))
      ->excludes(json_option, list_option);
  static const std::map<std::string, std::optional<bool>> kColorModes = {
      {"auto", std::nullopt}, {"always", true}, {"never", false}};
  command
      .add_option_function<std::string>(
          "--color", [&](const std::string& name) { format.uses_color = kColorModes.at(name); },
          "When to use color (default: auto, on a terminal unless NO_COLOR is set)")
      ->check(CLI::IsMember(kColorModes))
      ->excludes(json_option);
}

}  // namespace

void add_search_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_model_command(
      app, arguments, "search", "Find the passages that best match a query", run_search,
      "gnomon search \"how do I use the GPU?\" --include '*.md' -k 3");
  command.add_option("QUERY", arguments.query, "Query text");
  auto* path_option = command.add_option(
      "PATH", arguments.paths,
      "One collection file, or files and directories to search without an index (default: the "
      "nearest .gnomon)");
  add_collection_option(command, arguments)->excludes(path_option);
  command.add_option("-k", arguments.k, "Number of hits per query")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  command.add_option("--mode", arguments.mode,
                     "In a collection: hybrid (default), vector or keyword");
  add_filter_options(command, arguments);
  command.add_option("--mmr", arguments.mmr,
                     "In a collection: MMR relevance weight, from 0 (diversity) to 1 (relevance)");
  command
      .add_option("--max-per-document", arguments.max_per_document,
                  "Maximum number of hits from one file or record")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  command.add_option("--min-score", arguments.min_score, "Omit hits with a lower score");
  add_hit_format_options(command, arguments);
  add_reading_options(command, arguments);
  add_reranker_options(command, arguments);
  add_prefix_options(command, arguments, "Prompt for QUERY", "Prompt for each passage");
  add_engine_options(command, arguments);
  describe_model_option(command, kDefaultSearchModel);

  auto* vectors_option =
      command.add_option("--vectors", arguments.vectors,
                         "Search the rows of this .npy file or .safetensors index instead of text");
  vectors_option->needs(
      command
          .add_option("--queries", arguments.queries, "A .npy file of query vectors for --vectors")
          ->needs(vectors_option));
  command
      .add_option("--metric", arguments.metric,
                  "With --vectors: cosine (default), dot or l2 (squared distance)")
      ->needs(vectors_option);
  command
      .add_option("--recall", arguments.recall,
                  "With --vectors: recall target for approximate search, such as 0.99")
      ->needs(vectors_option);
  for (const char* name : {"QUERY",
                           "--collection",
                           "--mode",
                           "--where",
                           "--under",
                           "--include",
                           "--exclude",
                           "--mmr",
                           "-l",
                           "-C",
                           "--color",
                           "--model",
                           "--revision",
                           "--precision",
                           "--engine",
                           "--graph",
                           "--tokenizer",
                           "--rerank",
                           "--reranker",
                           "--query-prefix",
                           "--document-prefix",
                           "--max-per-document",
                           "--min-score",
                           "--text-field",
                           "--encoding"})
    command.get_option(name)->excludes(vectors_option);
}

}  // namespace gnomon::cli
