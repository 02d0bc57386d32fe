#include "cli/options/command_options.h"

namespace gnomon::cli {
namespace {

void add_serve_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_model_command(app, arguments, "serve", "Serve embeddings, reranking and search over HTTP",
                        run_serve, "gnomon serve --collection notes.db --port 8080");
  server::Settings& settings = arguments.server;
  command
      .add_option("--collection", arguments.collection,
                  "Collection file or project directory for /search; its model serves embeddings")
      ->check(validate_non_empty);
  command
      .add_flag("--writable", settings.is_writable,
                "Allow upserting and deleting documents; creates a missing collection")
      ->needs("--collection");
  command
      .add_option("--recall", arguments.recall,
                  "Recall target for approximate vector search in the collection")
      ->needs("--collection");
  command.add_option("--host", settings.host, "Address to listen on")->capture_default_str();
  command.add_option("--port", settings.port, "TCP port; 0 selects a free port")
      ->capture_default_str()
      ->check(CLI::Range(0, 65535).description(""));
  command
      .add_option("--api-key", settings.api_key,
                  "Bearer token to require; the environment variable hides it from ps")
      ->envname("GNOMON_API_KEY");
  command.add_flag("--no-api-key", settings.allow_unauthenticated,
                   "Allow a non-loopback --host without authentication");
  command.add_option(
      "--allow-host", settings.allowed_hosts,
      "Additional Host header value to accept; with an API key, enables the Host check");
  const auto add_limit_option = [&](const char* name, size_t& value, const char* description) {
    command.add_option(name, value, description)
        ->capture_default_str()
        ->check(CLI::Range(1, INT32_MAX).description(""));
  };
  add_limit_option("--max-body", settings.max_body_bytes, "Maximum request body size in bytes");
  add_limit_option("--max-inputs", settings.max_input_count,
                   "Maximum texts per request and hits per search");
  add_limit_option("--max-requests", settings.max_request_count,
                   "Maximum running and queued requests");
  add_limit_option("--client-timeout", settings.client_timeout_seconds,
                   "Seconds that a client may be idle, or take to transfer 64 KiB");
  add_limit_option("--shutdown-timeout", settings.shutdown_timeout_seconds,
                   "Seconds after SIGTERM until running requests are cancelled");
  add_reranker_options(command, arguments);
  add_prefix_options(command, arguments, "Prompt for /embed with prompt_name query",
                     "Prompt for /embed with prompt_name document");
  describe_model_option(command, kDefaultModel);
  add_engine_options(command, arguments);
}

void add_mcp_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_model_command(
      app, arguments, "mcp", "Serve a collection to agents over MCP on standard input and output",
      run_mcp, "gnomon mcp ~/notes");
  command.add_option("COLLECTION", arguments.collection, "As --collection")
      ->check(validate_non_empty)
      ->excludes(add_collection_option(command, arguments));
  describe_model_option(command, "");
}

}  // namespace

void add_server_commands(CLI::App& app, Arguments& arguments) {
  add_mcp_command(app, arguments);
  add_serve_command(app, arguments);
}

}  // namespace gnomon::cli
