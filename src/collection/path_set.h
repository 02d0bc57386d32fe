#pragma once

#include <filesystem>
#include <ranges>
#include <set>
#include <string>
#include <string_view>

/// Lookups in ordered containers of absolute, resolved paths.
namespace gnomon::collection {

using PathSet = std::set<std::string, std::less<>>;

/// Returns the shortest element of `paths` that is `path` or one of its ancestors and has at least
/// `min_size` bytes, or "".
inline std::string_view find_outermost(const PathSet& paths, std::string_view path,
                                       size_t min_size = 1) {
  if (paths.empty()) return "";
  if (min_size <= 1 && paths.contains("/")) return "/";
  for (size_t end = min_size - 1; end != path.npos;) {
    end = path.find('/', end + 1);
    if (const auto found = paths.find(path.substr(0, end)); found != paths.end()) return *found;
  }
  return "";
}

/// Returns the longest element of `paths` that is `path` or one of its ancestors, or "".
inline std::string_view find_innermost(const PathSet& paths, std::string_view path) {
  for (size_t end = path.size(); end > 0 && end != path.npos && !paths.empty();
       end = path.rfind('/', end - 1)) {
    if (const auto found = paths.find(path.substr(0, end)); found != paths.end()) return *found;
  }
  return paths.contains("/") ? "/" : "";
}

/// The entries of a map of paths that lie below `directory`.
template <class Map>
auto get_subtree(const Map& files, const std::filesystem::path& directory) {
  std::string prefix = directory / "";
  const auto first = files.lower_bound(prefix);
  ++prefix.back();
  return std::ranges::subrange(first, files.lower_bound(prefix));
}

}  // namespace gnomon::collection
