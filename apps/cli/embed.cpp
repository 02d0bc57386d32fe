#include "cli/batch_reader.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "gnomon/npy.h"

namespace gnomon::cli {
namespace {

/// Returns the kind that --prompt-name selects or that a prefix option implies. The parser rejects
/// the two prefix options together.
TextKind select_text_kind(const Arguments& arguments) {
  if (!arguments.query_prefix && !arguments.document_prefix)
    return arguments.text_kind.value_or(TextKind::kAny);
  const TextKind kind = arguments.query_prefix ? TextKind::kQuery : TextKind::kDocument;
  if (arguments.text_kind.value_or(kind) == kind) return kind;
  throw InvalidArgument(kind == TextKind::kQuery
                            ? "--query-prefix does not apply to --prompt-name document"
                            : "--document-prefix does not apply to --prompt-name query");
}

Matrix embed_texts(const Embedder& embedder, std::span<const std::string_view> texts, TextKind kind,
                   const EmbedOptions& options) {
  if (kind == TextKind::kQuery) return embedder.embed_query(texts, options);
  if (kind == TextKind::kDocument) return embedder.embed_document(texts, options);
  return embedder.embed(texts, options);
}

}  // namespace

void run_embed(const Arguments& arguments) {
  const TextKind kind = select_text_kind(arguments);
  std::error_code ignored_error;
  if (std::filesystem::equivalent(arguments.input, arguments.output, ignored_error)) {
    throw InvalidArgument("--output is the same file as INPUT: " + arguments.input.native());
  }
  TerminalProgressBar progress_bar;
  BatchReader reader(arguments.input,
                     {arguments.format, arguments.update.text_fields, arguments.update.encoding});
  const Embedder embedder = arguments.load_embedder(progress_bar, reader.estimate_input_bytes());
  NpyWriter writer(arguments.output, embedder.dimension());
  size_t row_count = 0;
  const auto on_progress = [&](size_t completed_count, size_t /*total_count*/) {
    progress_bar.update("embedding", row_count + completed_count, 0, "texts");
  };
  do {
    writer.append(embed_texts(embedder, reader.texts, kind, {.on_progress = on_progress}));
    row_count += reader.texts.size();
  } while (reader.read_batch());
  writer.commit();
}

}  // namespace gnomon::cli
