#include "documents/path_globs.h"

#include <algorithm>

#include "core/errors.h"
#include "documents/ascii.h"

namespace gnomon::documents {
namespace {

constexpr size_t kMaxGlobSize = 4096;
constexpr size_t kMaxGlobAlternativeCount = 1024;

/// Returns the offsets of the first top-level '{' of `glob`, of its commas and of its '}', or no
/// offsets if there is no brace.
std::vector<size_t> find_brace_delimiters(std::string_view glob) {
  std::vector<size_t> offsets;
  size_t depth = 0;
  for (size_t i = 0; i < glob.size(); ++i) {
    if (glob[i] == '\\') {
      ++i;
    } else if (glob[i] == '[') {
      i = std::min(glob.find(']', i + 2), glob.size());
    } else if (glob[i] == '{') {
      if (++depth == 1) offsets.push_back(i);
    } else if (glob[i] == ',' && depth == 1) {
      offsets.push_back(i);
    } else if (glob[i] == '}') {
      if (depth == 0) throw InvalidArgument("it has a '}' without a '{'");
      if (--depth > 0) continue;
      offsets.push_back(i);
      return offsets;
    }
  }
  if (depth > 0) throw InvalidArgument("it has a '{' without a '}'");
  return offsets;
}

std::vector<std::string> expand_braces(const std::string& glob) {
  if (glob.size() > kMaxGlobSize)
    throw_error<InvalidArgument>("it is longer than {} bytes", kMaxGlobSize);
  std::vector<std::string> expanded, pending{glob};
  while (!pending.empty()) {
    const std::string text = std::move(pending.back());
    pending.pop_back();
    const std::vector<size_t> offsets = find_brace_delimiters(text);
    if (offsets.empty()) expanded.push_back(text);
    for (size_t i = 1; i < offsets.size(); ++i) {
      pending.push_back(text.substr(0, offsets.front()) +
                        text.substr(offsets[i - 1] + 1, offsets[i] - offsets[i - 1] - 1) +
                        text.substr(offsets.back() + 1));
    }
    if (expanded.size() + pending.size() > kMaxGlobAlternativeCount)
      throw_error<InvalidArgument>("it has more than {} alternatives", kMaxGlobAlternativeCount);
  }
  return expanded;
}

void validate_glob_components(std::string_view glob) {
  const std::string delimited = fmt::format("/{}/", glob);
  if (glob.find_first_not_of(' ') == glob.npos) throw InvalidArgument("it is empty");
  if (glob.find('\0') != glob.npos) throw InvalidArgument("it contains NUL");
  for (const std::string_view component : {"//", "/./", "/../"}) {
    if (delimited.find(component) != delimited.npos)
      throw InvalidArgument(R"(it has a path component that is empty, "." or "..")");
  }
}

}  // namespace

PathGlobs::PathGlobs(std::span<const std::string> include, std::span<const std::string> exclude)
    : include_(parse_globs(include, "include")), exclude_(parse_globs(exclude, "exclude")) {}

std::vector<PathGlobs::Glob> PathGlobs::parse_globs(std::span<const std::string> texts,
                                                    std::string_view option) {
  std::vector<Glob> globs;
  for (const std::string& text : texts) {
    try {
      if (text.starts_with('!'))
        throw InvalidArgument(R"(negation is not supported; use exclude, or "\!" for a literal)");
      for (const std::string& alternative : expand_braces(text)) {
        std::string_view glob = alternative;
        bool requires_directory = glob.ends_with('/');
        if (requires_directory) glob.remove_suffix(1);
        const bool is_anchored = glob.find('/') != glob.npos;
        if (!consume_prefix(glob, "./")) consume_prefix(glob, "/");
        // As a directory pattern, "DIRECTORY/**" lets a traversal skip the directory.
        if (!requires_directory && glob.ends_with("/**")) {
          glob.remove_suffix(3);
          requires_directory = true;
        }
        validate_glob_components(glob);
        globs.push_back(
            {GlobPattern(glob, false), requires_directory, is_anchored,
             std::string(glob.substr(0, is_anchored ? glob.find_first_of(kGlobCharacters) : 0))});
        if (!globs.back().pattern.is_valid())
          throw InvalidArgument("it has a malformed bracket expression or a trailing backslash");
      }
    } catch (const InvalidArgument& error) {
      throw_error<InvalidArgument>("invalid {} glob {:?}: {}", option, text.substr(0, 200),
                                   error.what());
    }
  }
  return globs;
}

bool PathGlobs::matches_any(std::span<const Glob> globs, std::string_view path, bool is_directory) {
  for (size_t begin = 0; begin < path.size();) {
    const size_t end = std::min(path.find('/', begin), path.size());
    for (const Glob& glob : globs) {
      if (glob.requires_directory && end == path.size() && !is_directory) continue;
      if (glob.pattern.matches(path.substr(0, end).substr(glob.is_anchored ? 0 : begin)))
        return true;
    }
    begin = end + 1;
  }
  return false;
}

bool PathGlobs::matches(std::string_view relative_file_path) const {
  return !matches_any(exclude_, relative_file_path, false) &&
         (include_.empty() || matches_any(include_, relative_file_path, false));
}

bool PathGlobs::can_match_below(std::string_view relative_directory_path) const {
  if (matches_any(exclude_, relative_directory_path, true)) return false;
  const std::string prefix = std::string(relative_directory_path) + '/';
  return include_.empty() || std::ranges::any_of(include_, [&](const Glob& glob) {
           return prefix.starts_with(glob.literal_prefix) ||
                  glob.literal_prefix.starts_with(prefix);
         });
}

}  // namespace gnomon::documents
