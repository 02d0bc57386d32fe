#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "mcp/session.h"

#include "support/json.h"
#include "support/parallel.h"

namespace gnomon::mcp {

/// The tools of the MCP server. They return text of a bounded size, and take document text only
/// from the collection. Not thread-safe.
class Tools {
 public:
  using Handler = std::string (Tools::*)(Json arguments, const std::stop_token& stop);

  /// `collection_argument` is as in `locate_whole_collection`. It need not exist until a tool is
  /// called.
  Tools(std::filesystem::path collection_argument, CollectionOptions options)
      : collection_argument_(std::move(collection_argument)), options_(std::move(options)) {}

  static std::string_view get_instructions();
  /// Returns the array of tools for `tools/list`.
  static Json get_definitions();
  /// Returns null for an unknown `name`.
  static Handler find_handler(std::string_view name);

  /// Opens and refreshes the collection, and starts loading its model. Ignores errors.
  void warm_up(const std::stop_token& stop);

 private:
  std::string call_search(Json arguments, const std::stop_token& stop);
  std::string call_read(Json arguments, const std::stop_token& stop);
  std::string call_status(Json arguments, const std::stop_token& stop);
  std::string run_in_session(FunctionRef<std::string(Session&)> operation);

  std::filesystem::path collection_argument_;
  CollectionOptions options_;
  std::optional<Session> session_;
};

}  // namespace gnomon::mcp
