#include <algorithm>
#include <cctype>

#include "core/errors.h"
#include "core/files.h"
#include "core/parallel.h"
#include "formats/text.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon::tokenizer {
namespace {

namespace fs = std::filesystem;

LoadContext read_load_context(const ModelFiles& directory, const TokenizerOptions& options) {
  LoadContext context{options, directory.read_optional_json("tokenizer_config.json"), {}};
  context.tokenizer_family = context.config["tokenizer_class"].string_or("");
  if (context.tokenizer_family.empty())
    context.tokenizer_family =
        directory.read_optional_json("config.json")["model_type"].string_or("");
  context.tokenizer_family.resize(
      std::min(context.tokenizer_family.size(), context.tokenizer_family.find("Tokenizer")));
  for (char& c : context.tokenizer_family)
    c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return context;
}

/// Llama 3 names its rank file tokenizer.model, so the format is detected from the content.
bool is_tiktoken_content(std::string_view content) {
  content = strip_bom(content);
  const std::string_view line = content.substr(0, content.find_first_of("\r\n"));
  return line.ends_with(" 0") && decode_base64(line.substr(0, line.size() - 2));
}

Components load_file(const fs::path& path, const ModelFiles& directory,
                     const TokenizerOptions& options) {
  if (path.filename() == "merges.txt")
    return load_file(directory.require("vocab.json"), directory, options);
  if (path.extension() == ".txt")
    return read_vocab_txt(path, read_load_context(directory, options));
  if (path.extension() == ".tiktoken" || is_tiktoken_content(read_file(path, 65536))) {
    return read_tiktoken(path, read_load_context(directory, options));
  }
  if (path.extension() != ".json")
    return read_sentencepiece(path, read_load_context(directory, options));
  const JsonDocument document = JsonDocument::read(path);
  if (document.root().size() > 0 && (*document.root().begin()).type() == Json::Type::kNumber) {
    return read_vocab_json(document.root(), directory.require("merges.txt"),
                           read_load_context(directory, options));
  }
  if (!options.pattern.empty() || !options.special_tokens.empty() || options.lowercase) {
    throw_error<InvalidArgument>(
        "{} defines the entire pipeline, so the options pattern, special_tokens and lowercase must "
        "be unset",
        path.native());
  }
  return read_tokenizer_json(document.root(), resolve_thread_count(options.threads));
}

}  // namespace

std::optional<fs::path> find_tokenizer_file(const ModelFiles& files) {
  for (const char* name : {"tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model",
                           "spiece.model", "sentencepiece.bpe.model"}) {
    if (auto path = files.find(name)) return path;
  }
  return std::nullopt;
}

std::optional<Components> load_if_present(const ModelFiles& files,
                                          const TokenizerOptions& options) {
  const auto path = find_tokenizer_file(files);
  return path ? std::optional(load_file(*path, files, options)) : std::nullopt;
}

Components load_components(const std::string& source, const TokenizerOptions& options) {
  if (is_file(source)) {
    const ModelFiles directory(fs::absolute(source).parent_path(), {}, options.revision);
    return load_file(source, directory, options);
  }
  const ModelFiles files(source, options.on_download, options.revision);
  if (auto components = load_if_present(files, options)) return std::move(*components);
  files.throw_missing_file("tokenizer.json, vocab.txt, vocab.json or SentencePiece model");
}

}  // namespace gnomon::tokenizer
