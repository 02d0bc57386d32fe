#include "cli/options/command_options.h"

namespace gnomon::cli {

CLI::App& add_command(CLI::App& app, Arguments& arguments, const char* name,
                      const char* description, void (*run)(const Arguments&),
                      const std::string& example) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.footer("Example: " + example);
  command.callback([run, &arguments] { run(arguments); });
  return command;
}

CLI::App& add_model_command(CLI::App& app, Arguments& arguments, const char* name,
                            const char* description, void (*run)(const Arguments&),
                            const std::string& example) {
  CLI::App& command = add_command(app, arguments, name, description, run, example);
  command.add_option("-m,--model", arguments.model, "Hub name, model directory or model file")
      ->capture_default_str()
      ->each([&](const std::string&) { arguments.has_model_option = true; });
  command.add_option("--revision", arguments.revision, "Branch, tag or commit of a hub model");
  command.add_option("--device", arguments.device, "auto, cpu or cuda[:N]");
  command.add_option("--precision", arguments.precision,
                     "auto, f32, bf16, f16, int16, int8 or fp8");
  command
      .add_option("--threads", arguments.thread_count, "Thread count; 0 (default) uses all cores")
      ->check(CLI::Range(0, 1024).description(""));
  return command;
}

void describe_model_option(CLI::App& command, std::string_view default_model) {
  CLI::Option& option = *command.get_option("--model");
  option.description(option.get_description() + "; an existing collection uses its own model");
  option.default_str(std::string(default_model));
}

std::string validate_non_empty(const std::string& value) {
  return value.empty() ? "the value is empty" : "";
}

void add_engine_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--engine", arguments.engine, "auto, native or onnx");
  command.add_option(
      "--graph", arguments.graph,
      "Path of an ONNX file in the model directory, such as onnx/model_quantized.onnx");
  command.add_option("--tokenizer", arguments.tokenizer, "Tokenizer that overrides the model's");
}

void add_reranker_options(CLI::App& command, Arguments& arguments) {
  command.add_flag("--rerank", arguments.rerank, "Rerank the top passages with a cross-encoder");
  command.add_option("--reranker", arguments.reranker,
                     "Rerank with this model instead of " + std::string(kDefaultReranker));
}

void add_prefix_options(CLI::App& command, Arguments& arguments, const std::string& query_usage,
                        const std::string& document_usage) {
  // An empty value must disable the model's prompt, but add_option would leave the optional unset.
  command.add_option_function<std::string>(
      "--query-prefix", [&](const std::string& prefix) { arguments.query_prefix = prefix; },
      query_usage + ", such as 'query: ' for e5");
  command.add_option_function<std::string>(
      "--document-prefix", [&](const std::string& prefix) { arguments.document_prefix = prefix; },
      document_usage + ", such as 'passage: ' for e5");
}

void add_encoding_option(CLI::App& command, Arguments& arguments) {
  command.add_option_function<std::string>(
      "--encoding",
      [&](const std::string& encoding) {
        validate_encoding(encoding);
        arguments.update.encoding = encoding;
      },
      "Encoding of text files, such as windows-1252 (default: UTF-8)");
}

void add_reading_options(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--text-field", arguments.update.text_fields,
                  "Field of CSV, TSV, JSON or JSON Lines records with the text; repeat to "
                  "concatenate fields")
      ->allow_extra_args(false);
  add_encoding_option(command, arguments);
}

CLI::Option* add_collection_option(CLI::App& command, Arguments& arguments) {
  return command
      .add_option("--collection", arguments.collection,
                  "Collection file or project directory (default: the nearest .gnomon)")
      ->check(validate_non_empty);
}

void add_glob_options(CLI::App& command, Arguments& arguments) {
  const auto add_glob_option = [&](const char* name, std::optional<std::vector<std::string>>& globs,
                                   const std::string& description) {
    command.add_option(name, description)
        ->type_name("GLOB")
        ->take_all()
        ->each([&globs](const std::string& glob) {
          if (!globs) globs.emplace();
          if (!glob.empty()) globs->push_back(glob);
        });
  };
  add_glob_option("--include", arguments.update.include,
                  "Only files that match a glob, such as '*.py'; may be repeated");
  add_glob_option("--exclude", arguments.update.exclude,
                  "Omit files that match a glob, such as 'tests/'; may be repeated");
}

void add_filter_options(CLI::App& command, Arguments& arguments) {
  // add_option would leave the optional unset for an empty value, which would drop the filter.
  command.add_option_function<std::string>(
      "--where", [&](const std::string& where) { arguments.where = where; },
      R"(In a collection: metadata filter, such as '{"year": {"$gte": 2020}}')");
  command.add_option("--under", "In a collection: only files at or below this path")
      ->type_name("PATH")
      ->take_all()
      ->each([&](const std::string& path) { arguments.under.emplace_back(path); });
  add_glob_options(command, arguments);
}

CLI::Option* add_null_option(CLI::App& command, Arguments& arguments) {
  return command.add_flag("-0,--null", arguments.output_format.uses_null_terminator,
                          "End each path with NUL instead of a newline, for xargs -0");
}

}  // namespace gnomon::cli
