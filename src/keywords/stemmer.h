#pragma once

#include <memory>
#include <string>

struct Fts5Tokenizer;
struct fts5_tokenizer_v2;
struct sqlite3;

namespace gnomon::keywords {

/// SQLite's Porter stemmer for English. For one thread at a time.
class Stemmer {
 public:
  Stemmer();
  Stemmer(const Stemmer&) = delete;
  ~Stemmer();

  /// Replaces `word`, which consists of ASCII digits and lowercase letters, with its stem.
  void stem_word(std::string& word);

 private:
  /// An empty in-memory database, which only supplies the tokenizer.
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  fts5_tokenizer_v2* methods_ = nullptr;
  Fts5Tokenizer* tokenizer_ = nullptr;
};

}  // namespace gnomon::keywords
