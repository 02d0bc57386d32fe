#include "embedder/pair_template.h"

#include <algorithm>
#include <map>

#include "core/enum_names.h"

namespace gnomon::embedder {

/// Follows transformers' Jinja settings: trim_blocks, lstrip_blocks and no final newline.
class PairTemplate::Parser {
 public:
  explicit Parser(std::string_view name) : name_(name) {}

  std::vector<Segment> parse(std::string_view source) {
    std::string normalized;
    for (size_t i = 0; i < source.size(); ++i) {
      if (source.substr(i, 2) != "\r\n") normalized += source[i] == '\r' ? '\n' : source[i];
    }
    source = normalized;
    if (source.ends_with('\n')) source.remove_suffix(1);
    bool is_line_start = true;
    for (size_t start = 0; (start = find_tag(source)) != source.npos;) {
      const char kind = source[start + 1];
      const size_t end = source.find(kind == '{' ? "}}" : kind == '%' ? "%}" : "#}", start + 2);
      if (end == source.npos) reject(source.substr(start));
      std::string_view text = source.substr(0, start);
      std::string_view tag = source.substr(start + 2, end - start - 2);
      source.remove_prefix(end + 2);

      const size_t indent = text.find_last_not_of(" \t") + 1;
      if (tag.starts_with('-')) {
        tag.remove_prefix(1);
        text = text.substr(0, text.find_last_not_of(kWhitespace) + 1);
      } else if (kind != '{' && (indent == 0 ? is_line_start : text[indent - 1] == '\n')) {
        text = text.substr(0, indent);
      }
      is_line_start = kind != '{' && source.starts_with('\n');
      if (tag.ends_with('-')) {
        tag.remove_suffix(1);
        source.remove_prefix(std::min(source.find_first_not_of(kWhitespace), source.size()));
      } else if (is_line_start) {
        source.remove_prefix(1);
      }
      segments_.push_back({Role::kNone, std::string(text)});
      if (kind != '#') parse_tag(tag, kind == '%');
    }
    segments_.push_back({Role::kNone, std::string(source)});
    for (const Role role : {Role::kQuery, Role::kDocument}) {
      if (std::ranges::count(segments_, role, &Segment::role) == 0)
        throw_error<FormatError>("{} does not render both the query and the document role", name_);
    }
    return std::move(segments_);
  }

 private:
  static constexpr std::string_view kWhitespace = " \t\n";

  static size_t find_tag(std::string_view source) {
    return std::min({source.find("{{"), source.find("{%"), source.find("{#")});
  }

  [[noreturn]] void reject(std::string_view tag) const {
    throw_error<FormatError>(
        "{} has {:?}, but only text and the content of the system, query and document messages "
        "are supported",
        name_, tag.substr(0, 80));
  }

  /// Returns `tag` without whitespace, and with each string literal moved to `strings` and
  /// replaced by '$'.
  std::string extract_strings(std::string_view tag, std::vector<std::string>& strings) const {
    std::string skeleton;
    for (size_t i = 0; i < tag.size(); ++i) {
      if (tag[i] == '$') reject(tag);
      if (tag[i] != '"' && tag[i] != '\'') {
        if (kWhitespace.find(tag[i]) == tag.npos) skeleton += tag[i];
        continue;
      }
      skeleton += '$';
      std::string& text = strings.emplace_back();
      for (const char quote = tag[i++]; i < tag.size() && tag[i] != quote; ++i) {
        const bool is_escaped = tag[i] == '\\';
        if (is_escaped) ++i;
        if (i == tag.size() || (is_escaped && std::string_view("n\"'\\").find(tag[i]) == tag.npos))
          reject(tag);
        text += is_escaped && tag[i] == 'n' ? '\n' : tag[i];
      }
    }
    return skeleton;
  }

  void parse_tag(std::string_view tag, bool is_statement) {
    std::vector<std::string> strings;
    const std::string skeleton = extract_strings(tag, strings);
    if (!is_statement) return segments_.push_back(parse_expression(skeleton, strings, tag));
    const size_t equals = skeleton.find('=');
    if (!skeleton.starts_with("set") || equals == skeleton.npos) reject(tag);
    variables_.insert_or_assign(skeleton.substr(3, equals - 3),
                                parse_expression(skeleton.substr(equals + 1), strings, tag));
  }

  Segment parse_expression(std::string skeleton, std::vector<std::string> strings,
                           std::string_view tag) const {
    if (skeleton == "$") return {Role::kNone, strings[0]};
    if (variables_.contains(skeleton)) return variables_.at(skeleton);
    std::string default_text;
    if (constexpr std::string_view kDefault = "|default($)"; skeleton.ends_with(kDefault)) {
      skeleton.resize(skeleton.size() - kDefault.size());
      default_text = strings.back();
      strings.pop_back();
    }
    const bool selects_content = (skeleton == "messages|selectattr($,$,$)|map(attribute=$)|first" &&
                                  strings[3] == "content") ||
                                 skeleton == "(messages|selectattr($,$,$)|first).content";
    if (!selects_content || strings[0] != "role" ||
        (strings[1] != "eq" && strings[1] != "equalto" && strings[1] != "=="))
      reject(tag);
    constexpr EnumNames<Role, 3> kRoles = {
        {{"system", Role::kSystem}, {"query", Role::kQuery}, {"document", Role::kDocument}}};
    return {parse_enum<FormatError>(kRoles, fmt::format("a role in {}", name_), strings[2]),
            default_text};
  }

  std::string_view name_;
  std::map<std::string, Segment> variables_;
  std::vector<Segment> segments_;
};

PairTemplate::PairTemplate(std::string_view source, std::string_view name)
    : segments_(Parser(name).parse(source)) {}

PairTemplate PairTemplate::make_qwen3_template() {
  PairTemplate result;
  result.segments_ = {
      {Role::kNone,
       "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query "
       "and the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
       "<|im_start|>user\n<Instruct>: "},
      {Role::kSystem, "Given a web search query, retrieve relevant passages that answer the query"},
      {Role::kNone, "\n<Query>: "},
      {Role::kQuery, ""},
      {Role::kNone, "\n<Document>: "},
      {Role::kDocument, ""},
      {Role::kNone, "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"}};
  return result;
}

std::string PairTemplate::render(std::string_view instruction, std::string_view query,
                                 std::string_view document) const {
  std::string output;
  for (const auto& [role, text] : segments_) {
    output += role == Role::kQuery                            ? query
              : role == Role::kDocument                       ? document
              : role == Role::kSystem && !instruction.empty() ? instruction
                                                              : std::string_view(text);
  }
  return output;
}

}  // namespace gnomon::embedder
