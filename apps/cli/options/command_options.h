#pragma once

// The definitions of the commands, and of the options that several of them share.

#include <CLI/CLI.hpp>
#include <string>

#include "cli/commands.h"

namespace gnomon::cli {

void add_search_command(CLI::App& app, Arguments& arguments);
/// index, status, list, remove, export and copy.
void add_collection_commands(CLI::App& app, Arguments& arguments);
/// serve and mcp.
void add_server_commands(CLI::App& app, Arguments& arguments);
/// extract, embed, tokenize, decode and info.
void add_text_commands(CLI::App& app, Arguments& arguments);

CLI::App& add_command(CLI::App& app, Arguments& arguments, const char* name,
                      const char* description, void (*run)(const Arguments&),
                      const std::string& example);
/// As `add_command`, with the options that select and run a model.
CLI::App& add_model_command(CLI::App& app, Arguments& arguments, const char* name,
                            const char* description, void (*run)(const Arguments&),
                            const std::string& example);
/// Updates the help text of --model for a command that can open a collection.
void describe_model_option(CLI::App& command, std::string_view default_model);

/// A CLI11 check for an option whose empty value would otherwise select the default.
std::string validate_non_empty(const std::string& value);

void add_engine_options(CLI::App& command, Arguments& arguments);
void add_reranker_options(CLI::App& command, Arguments& arguments);
/// `query_usage` and `document_usage` begin the help text of the two options.
void add_prefix_options(CLI::App& command, Arguments& arguments, const std::string& query_usage,
                        const std::string& document_usage);
void add_encoding_option(CLI::App& command, Arguments& arguments);
void add_reading_options(CLI::App& command, Arguments& arguments);
CLI::Option* add_collection_option(CLI::App& command, Arguments& arguments);
/// --include and --exclude.
void add_glob_options(CLI::App& command, Arguments& arguments);
/// --where, --under, --include and --exclude.
void add_filter_options(CLI::App& command, Arguments& arguments);
CLI::Option* add_null_option(CLI::App& command, Arguments& arguments);

}  // namespace gnomon::cli
