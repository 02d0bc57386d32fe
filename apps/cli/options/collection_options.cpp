#include "cli/options/command_options.h"

namespace gnomon::cli {
namespace {

void add_new_collection_options(CLI::App& command, Arguments& arguments) {
  CollectionModel& model = arguments.collection_model;
  command.add_option("--graph", arguments.graph,
                     "For a new collection: path of an ONNX file in the model directory");
  command
      .add_option("--max-length", model.max_length,
                  "For a new collection: maximum tokens per passage")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  command
      .add_option("--dimensions", model.dimensions,
                  "For a new collection: truncate embeddings to this dimension")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  add_prefix_options(command, arguments, "For a new collection: query prompt",
                     "For a new collection: document prompt");
}

void add_index_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_model_command(
      app, arguments, "index", "Create or update a collection from files and directories",
      run_index, "gnomon index . && gnomon search \"tax receipts\"");
  command.add_option("PATH", arguments.paths,
                     "Files or directories (default: those of the previous runs)");
  command
      .add_option("-o,--output,--collection", arguments.output,
                  "Collection file (default: in the directory .gnomon)")
      ->check(validate_non_empty);
  add_glob_options(command, arguments);
  command.add_flag("--watch", arguments.watch, "Keep updating the collection as files change");
  // An empty value must restore the default, but add_option would leave the optional unset.
  command.add_option_function<std::string>(
      "--id-field", [&](const std::string& field) { arguments.update.id_field = field; },
      "Record field with the document id (default: id or _id)");
  add_reading_options(command, arguments);
  command.add_flag("--allow-empty", arguments.update.allow_empty,
                   "Remove the documents of a directory that is now empty or not mounted");
  command.add_flag("--json", arguments.json, "Print the counts as a JSON object");
  add_new_collection_options(command, arguments);
  describe_model_option(command, kDefaultSearchModel);
}

void add_status_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, arguments, "status",
                                  "Print a collection's sources, counts and skipped files",
                                  run_status, "gnomon status notes.db --all");
  command.add_option("COLLECTION", arguments.collection, "As --collection")
      ->check(validate_non_empty)
      ->excludes(add_collection_option(command, arguments));
  command.add_flag("--all", arguments.lists_all, "List every source and skipped file");
  command.add_flag("--json", arguments.json, "Print a JSON object with the complete lists");
}

void add_list_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, arguments, "list", "Print the path or id of each document in a collection",
                  run_list, "gnomon list --include '*.pdf'");
  command.add_option("PATH", arguments.paths,
                     "An optional collection file, and then paths as for --under");
  add_collection_option(command, arguments);
  add_filter_options(command, arguments);
  add_null_option(command, arguments)
      ->excludes(
          command.add_flag("--json", arguments.json, "Print ids and metadata as JSON Lines"));
}

void add_remove_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, arguments, "remove",
                                  "Remove paths or documents from a collection, but not from disk",
                                  run_remove, "gnomon remove drafts/");
  command.add_option("PATH", arguments.paths,
                     "An optional collection file, and then files, directories or document ids");
  add_collection_option(command, arguments);
  command.add_option("--id", arguments.ids, "A document id, even if it is also a path")
      ->allow_extra_args(false);
}

void add_transfer_options(CLI::App& command, Arguments& arguments, const char* output_description) {
  command
      .add_option("PATH", arguments.paths,
                  "An optional collection, and then the output unless -o is given")
      ->expected(0, 2);
  add_collection_option(command, arguments);
  command.add_option("-o,--output", arguments.output, output_description);
}

void add_copy_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_model_command(
      app, arguments, "copy", "Copy a collection, and with -m embed it again", run_copy,
      "gnomon copy notes.db small.db -m sentence-transformers/all-MiniLM-L6-v2");
  add_transfer_options(command, arguments, "New collection file");
  add_new_collection_options(command, arguments);
  command.get_option("--model")->default_str("");
  for (const char* name : {"--revision", "--device", "--precision", "--graph", "--max-length",
                           "--dimensions", "--query-prefix", "--document-prefix"})
    command.get_option(name)->needs("--model");
}

}  // namespace

void add_collection_commands(CLI::App& app, Arguments& arguments) {
  add_index_command(app, arguments);
  add_status_command(app, arguments);
  add_list_command(app, arguments);
  add_remove_command(app, arguments);
  add_transfer_options(
      add_command(app, arguments, "export", "Write a collection's documents as JSON Lines",
                  run_export, "gnomon export notes.db -o notes.jsonl"),
      arguments, "Output file (default: standard output)");
  add_copy_command(app, arguments);
}

}  // namespace gnomon::cli
