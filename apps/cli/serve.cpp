#include "cli/commands.h"
#include "cli/terminal.h"
#include "mcp/stdio_server.h"
#include "server/access.h"
#include "server/server.h"
#include "service/collection_location.h"
#include "support/errors.h"

namespace gnomon::cli {
namespace {

bool selects_cross_encoder(const Arguments& arguments) {
  ModelOptions options{.revision = arguments.revision};
  if (!arguments.tokenizer.empty()) options.tokenizer.emplace(arguments.tokenizer);
  return is_cross_encoder(arguments.model, options);
}

service::Models load_served_models(const Arguments& arguments, ProgressBar& progress_bar) {
  if (arguments.has_model_option && selects_cross_encoder(arguments)) {
    throw_error<InvalidArgument>(
        "--model {} is a cross-encoder or another classifier; expected an embedding model. Pass a "
        "cross-encoder to --reranker",
        arguments.model);
  }
  service::Models models;
  if (arguments.collection.empty()) {
    models.embedder = arguments.load_embedder(progress_bar, SIZE_MAX).without_normalization();
    models.embedder_id = arguments.select_model(kDefaultModel);
  } else {
    const auto location = service::locate_whole_collection(arguments.collection);
    models.project_directory = location.project_directory;
    const Collection& collection = models.collection.emplace(
        location.path,
        arguments.make_collection_options(progress_bar, SIZE_MAX, arguments.server.is_writable));
    if (const auto model_name = collection.get_model_name()) {
      models.embedder = collection.embedder().without_normalization();
      models.embedder_id = *model_name;
    }
  }
  models.reranker = arguments.load_reranker(progress_bar, SIZE_MAX);
  models.reranker_id = arguments.reranker.value_or(std::string(kDefaultReranker));
  return models;
}

}  // namespace

void run_serve(const Arguments& arguments) {
  server::validate_settings(arguments.server);
  TerminalProgressBar progress_bar;
  const service::Models models = load_served_models(arguments, progress_bar);
  progress_bar.clear();
  server::serve(models, arguments.server,
                [](const std::string& address) { print_diagnostic("listening on " + address); });
}

void run_mcp(const Arguments& arguments) {
  ProgressBar disabled_progress_bar(nullptr);
  mcp::Tools tools(arguments.collection,
                   arguments.make_collection_options(disabled_progress_bar, 0, false));
  mcp::serve_stdio(tools);
}

}  // namespace gnomon::cli
