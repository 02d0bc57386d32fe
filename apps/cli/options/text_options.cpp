#include <map>

#include "cli/options/command_options.h"

namespace gnomon::cli {
namespace {

void add_format_option(CLI::App& command, Arguments& arguments) {
  using enum TextReader::Format;
  static const std::map<std::string, TextReader::Format> formats = {
      {"lines", kLines}, {"jsonl", kJsonLines}, {"json", kJson}, {"csv", kCsv}, {"tsv", kTsv}};
  command
      .add_option_function<std::string>(
          "--format", [&](const std::string& name) { arguments.format = formats.at(name); },
          "Input format (default: detected from the file name and first line)")
      ->check(CLI::IsMember(formats));
}

void add_extract_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, arguments, "extract", "Print the text that index finds in a file",
                  run_extract, "gnomon extract README.md --json");
  command.add_option("FILE", arguments.input, "Document, table or text file")->required();
  command.add_flag("--json", arguments.json, "Print blocks as JSON Lines, with page and heading");
  add_reading_options(command, arguments);
}

void add_embed_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_model_command(app, arguments, "embed", "Write one embedding per text to a .npy file",
                        run_embed, "gnomon embed texts.txt -o vectors.npy");
  command
      .add_option("INPUT", arguments.input,
                  "One text per line, or CSV, TSV, JSON or JSON Lines records; - is standard input")
      ->required();
  command.add_option("-o,--output", arguments.output, "Output .npy file")->required();
  add_format_option(command, arguments);
  add_reading_options(command, arguments);
  command
      .add_option_function<std::string>(
          "--prompt-name",
          [&](const std::string& name) {
            arguments.text_kind = name == "query" ? TextKind::kQuery : TextKind::kDocument;
          },
          "Use the model's query or document prompt instead of its default prompt")
      ->check(CLI::IsMember({"query", "document"}));
  add_prefix_options(command, arguments, "Embed the texts as queries with this prompt",
                     "Embed the texts as documents with this prompt");
  command.get_option("--query-prefix")->excludes("--document-prefix");
  add_engine_options(command, arguments);
}

void add_tokenizer_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& tokenize_command = add_model_command(
      app, arguments, "tokenize", "Print a JSON array of token ids for each line", run_tokenize,
      "echo Hello | gnomon tokenize -m google-bert/bert-base-cased");
  tokenize_command.add_option("INPUT", arguments.input, "Text file (default: standard input)");
  tokenize_command.add_flag("--no-special-tokens", arguments.no_special_tokens,
                            "Do not add special tokens");

  CLI::App& decode_command =
      add_model_command(app, arguments, "decode", "Print the text of each JSON array of token ids",
                        run_decode, "echo '[15496, 995]' | gnomon decode -m openai-community/gpt2");
  decode_command.add_option("INPUT", arguments.input,
                            "File with one array per line (default: standard input)");
  decode_command.add_flag("--skip-special-tokens", arguments.no_special_tokens,
                          "Omit special tokens from the output");
  decode_command.add_flag("--json", arguments.json,
                          "Print JSON strings, so that each text is one line");
  for (CLI::App* command : {&tokenize_command, &decode_command}) {
    add_encoding_option(*command, arguments);
    command->add_option("--pattern", arguments.pattern,
                        "Pre-tokenizer pattern for a tiktoken rank file: gpt2, cl100k, o200k, "
                        "llama3, qwen2 or a regular expression");
  }
}

}  // namespace

void add_text_commands(CLI::App& app, Arguments& arguments) {
  add_extract_command(app, arguments);
  add_embed_command(app, arguments);
  add_tokenizer_commands(app, arguments);
  add_engine_options(add_model_command(app, arguments, "info",
                                       "Print hardware information, and with -m model information",
                                       run_info, "gnomon info -m intfloat/e5-small-v2"),
                     arguments);
}

}  // namespace gnomon::cli
