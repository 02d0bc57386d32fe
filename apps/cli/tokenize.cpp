// The tokenize and decode commands.

#include <unistd.h>

#include "cli/batch_reader.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "support/json.h"
#include "support/text.h"

namespace gnomon::cli {

void run_tokenize(const Arguments& arguments) {
  TerminalProgressBar progress_bar;
  BatchReader reader(arguments.input, {TextReader::Format::kLines, {}, arguments.update.encoding});
  const Tokenizer tokenizer = arguments.load_tokenizer(progress_bar);
  do {
    const TokenBatch batch =
        tokenizer.encode_batch(reader.texts, {.add_special_tokens = !arguments.no_special_tokens});
    write_records(batch.size(), arguments.thread_count, [&](size_t i, std::string& output) {
      JsonWriter(output).write_array(batch[i]);
      output += '\n';
    });
  } while (reader.read_batch());
}

void run_decode(const Arguments& arguments) {
  TerminalProgressBar progress_bar;
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  BatchReader reader(arguments.input, {TextReader::Format::kLines, {}, arguments.update.encoding},
                     is_terminal);
  const Tokenizer tokenizer = arguments.load_tokenizer(progress_bar);
  do {
    write_records(reader.texts.size(), arguments.thread_count, [&](size_t i, std::string& output) {
      if (reader.texts[i].find_first_not_of(" \t") == std::string_view::npos) return;
      const std::vector<TokenId> ids = parse_token_ids(reader.texts[i], reader.format_location(i));
      try {
        const std::string text = tokenizer.decode(ids, {arguments.no_special_tokens});
        if (arguments.json) {
          JsonWriter(output).write(text);
        } else {
          output += is_terminal ? escape_for_terminal(text) : text;
        }
        output += '\n';
      } catch (const InvalidArgument& error) {
        throw InvalidArgument(reader.format_location(i) + ": " + error.what());
      }
    });
  } while (reader.read_batch());
}

}  // namespace gnomon::cli
