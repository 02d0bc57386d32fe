#include "mcp/tools.h"

#include "mcp/excerpt.h"
#include "service/fresh_search.h"
#include "service/hit_text.h"
#include "service/status_text.h"
#include "service/validation.h"
#include "support/errors.h"
#include "support/text.h"

namespace gnomon::mcp {
namespace {

constexpr size_t kMaxResultSize = 16'000;
constexpr size_t kMaxHitCount = 50;
constexpr size_t kSnippetRowCount = 5;
constexpr size_t kDefaultContextLineCount = 20;

service::Freshness refresh_session(Session& session, SearchMode mode, const std::stop_token& stop) {
  return service::refresh_for_search(session.get_collection(), mode,
                                     {.stop = stop, .monitor = true});
}

std::string format_notes(const service::Freshness& freshness) {
  std::string output;
  for (const std::string& note : freshness.notes) output += fmt::format("({})\n", note);
  return output;
}

/// Returns a line with the arguments of `read`, if they are not the hit's path and lines.
std::string format_read_arguments(Session& session, const PassageHit& hit,
                                  std::string_view document) {
  const auto location = service::locate_passage(document, hit.passage);
  if (!location) return {};
  const size_t offset = location->offset - service::find_line_start(document, location->line);
  const bool needs_offset = offset > kMaxResultSize / 4;
  const size_t last_line = location->line + std::ranges::count(hit.passage.text, '\n');
  const std::string path = session.get_path_formatter().format_path(hit.id);
  // The hit's header shows the escaped path, which `read` would not find.
  const bool is_path_escaped = escape_for_terminal(path) != path;
  if ((hit.path.empty() || hit.id == hit.path.native()) && !needs_offset && !is_path_escaped &&
      location->line == hit.passage.first_line && last_line == hit.passage.last_line)
    return {};
  std::string output = "read: ";
  JsonWriter writer(output);
  writer.begin_object().write_member("path", path);
  writer.write_member("line", location->line).write_member("last_line", last_line);
  if (needs_offset) writer.write_member("offset", offset);
  writer.end_object();
  return output + '\n';
}

std::string format_search_result(Session& session, std::span<const PassageHit> hits,
                                 std::string output) {
  // For the final note.
  constexpr size_t kReservedSize = 100;
  if (hits.empty()) return output + "No hits.\n";
  const service::TextLayout layout;
  service::DocumentTextCache documents(session.get_collection());
  for (size_t i = 0; i < hits.size(); ++i) {
    const PassageHit& hit = hits[i];
    const std::string_view document = documents.get_text(hit.id);
    const std::string name =
        session.get_path_formatter().format_path(hit.path.empty() ? hit.id : hit.path.native());
    const std::string lines = fmt::format("{}-{}", hit.passage.first_line, hit.passage.last_line);
    const std::string text =
        fmt::format("{}{}\n{}{}", output.empty() ? "" : "\n",
                    service::format_hit_header(hit, name, lines, layout),
                    format_read_arguments(session, hit, document),
                    service::format_snippet(
                        service::select_snippet(hit, document, {kSnippetRowCount}), layout));
    if (output.size() + text.size() + kReservedSize > kMaxResultSize) {
      return output + fmt::format("\n({} omitted to limit the size of this result)\n",
                                  service::format_count(hits.size() - i, "more hit"));
    }
    output += text;
  }
  return output;
}

ExcerptRange parse_excerpt_range(Json arguments) {
  ExcerptRange range{.line = arguments["line"].unsigned_integer_or(1)};
  range.last_line =
      arguments["last_line"].unsigned_integer_or(arguments["line"] ? range.line : SIZE_MAX);
  range.context_line_count = arguments["context"].unsigned_integer_or(kDefaultContextLineCount);
  range.offset = arguments["offset"].unsigned_integer_or(0);
  if (range.line == 0) arguments["line"].reject("is 0; expected at least 1");
  if (range.last_line < range.line)
    arguments["last_line"].reject(fmt::format("is less than line = {}", range.line));
  return range;
}

}  // namespace

Tools::Handler Tools::find_handler(std::string_view name) {
  if (name == "search") return &Tools::call_search;
  if (name == "read") return &Tools::call_read;
  return name == "status" ? &Tools::call_status : nullptr;
}

void Tools::warm_up(const std::stop_token& stop) try {
  run_in_session([&](Session& session) {
    return format_notes(refresh_session(session, SearchMode::kKeyword, stop));
  });
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first call reports it.
}

std::string Tools::run_in_session(FunctionRef<std::string(Session&)> operation) {
  // The index may have been deleted, or created again with another model.
  if (session_ && !std::filesystem::exists(session_->get_location().path)) session_.reset();
  if (session_) {
    try {
      return operation(*session_);
    } catch (const FormatError&) {
      session_.reset();
    }
  }
  return operation(
      session_.emplace(service::locate_whole_collection(collection_argument_), options_));
}

std::string Tools::call_search(Json arguments, const std::stop_token& stop) {
  const std::string_view query = arguments["query"].string();
  service::require_known_keys(arguments, {"query", "k", "mode", "path", "include", "exclude",
                                          "where", "max_per_document", "min_score"});
  QueryOptions options = service::parse_query_options(arguments, SIZE_MAX);
  const std::vector<std::string> paths = service::parse_strings(arguments["path"]);
  if (arguments["path"]) options.under.paths.emplace();
  const bool is_limited = options.k > kMaxHitCount;
  options.k = std::min(options.k, kMaxHitCount);
  options.stop = stop;
  return run_in_session([&](Session& session) {
    service::Freshness freshness = refresh_session(session, options.mode, stop);
    QueryOptions resolved_options = options;
    for (const std::string& path : paths)
      resolved_options.under.paths->push_back(session.resolve_path(path));
    service::validate_path_filter(session.get_collection(), resolved_options.under);
    const auto hits = service::search_with_selection(session.get_collection(), query,
                                                     resolved_options, {.omits_stale_hits = true});
    if (is_limited && hits.size() == kMaxHitCount)
      freshness.notes.push_back(fmt::format("k is limited to {}", kMaxHitCount));
    return format_search_result(session, hits, format_notes(freshness));
  });
}

std::string Tools::call_read(Json arguments, const std::stop_token& stop) {
  const std::string_view path = arguments["path"].string();
  service::require_known_keys(arguments, {"path", "line", "last_line", "context", "offset"});
  const ExcerptRange range = parse_excerpt_range(arguments);
  return run_in_session([&](Session& session) {
    const bool has_backlog = refresh_session(session, SearchMode::kKeyword, stop).has_backlog;
    auto document = session.get_collection().get(path);
    if (!document) document = session.get_collection().get(session.resolve_path(path).native());
    if (!document) {
      throw_error<InvalidArgument>(
          "{:?} is not an indexed document; pass the path or the read arguments of a search hit",
          path);
    }
    const std::string note =
        has_backlog ? "(the index is not up to date, so this text may differ from the file)\n" : "";
    return note + format_excerpt(document->text, range, kMaxResultSize - note.size());
  });
}

std::string Tools::call_status(Json arguments, const std::stop_token& stop) {
  if (arguments.size() > 0) arguments.reject("must be empty");
  return run_in_session([&](Session& session) {
    std::string output = format_notes(refresh_session(session, SearchMode::kKeyword, stop));
    output += service::format_status(session.get_collection(), session.get_location(),
                                     session.get_path_formatter(), false);
    return std::string(truncate_utf8(output, kMaxResultSize));
  });
}

}  // namespace gnomon::mcp
