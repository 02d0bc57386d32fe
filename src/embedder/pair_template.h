#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon::embedder {

/// A reranker's chat template. No Jinja is executed: the template must consist of literal text,
/// and of expressions that select the content of the system, query or document message.
class PairTemplate {
 public:
  /// Throws FormatError, which starts with `name`, for any other construct.
  PairTemplate(std::string_view source, std::string_view name);
  /// The format in Qwen3-Reranker's model card.
  static PairTemplate make_qwen3_template();

  /// `instruction` is the system message, and may be empty.
  std::string render(std::string_view instruction, std::string_view query,
                     std::string_view document) const;

 private:
  enum class Role { kNone, kSystem, kQuery, kDocument };
  struct Segment {
    Role role;
    /// The literal text, or the default of a missing system message.
    std::string text;
  };
  class Parser;

  PairTemplate() = default;

  std::vector<Segment> segments_;
};

}  // namespace gnomon::embedder
