#include "keywords/stemmer.h"

#include <sqlite3.h>

#include <array>

#include "core/errors.h"

namespace gnomon::keywords {
namespace {

/// SQLite leaves longer words unchanged.
constexpr size_t kMaxStemmedWordSize = 64;

void check_status(int status) {
  if (status == SQLITE_NOMEM) throw std::bad_alloc();
  if (status != SQLITE_OK)
    throw_error<Error>("SQLite's FTS5 porter tokenizer failed: {}", sqlite3_errstr(status));
}

}  // namespace

Stemmer::Stemmer() : database_(nullptr, sqlite3_close_v2) {
  sqlite3* database = nullptr;
  const int status =
      sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(database);
  check_status(status);
  fts5_api* api = nullptr;
  sqlite3_stmt* statement = nullptr;
  check_status(sqlite3_prepare_v2(database, "SELECT fts5(?)", -1, &statement, nullptr));
  sqlite3_bind_pointer(statement, 1, static_cast<void*>(&api), "fts5_api_ptr", nullptr);
  sqlite3_step(statement);
  check_status(sqlite3_finalize(statement));
  void* context = nullptr;
  check_status(api->xFindTokenizer_v2(api, "porter", &context, &methods_));
  const char* arguments[] = {"ascii"};
  check_status(methods_->xCreate(context, arguments, std::size(arguments), &tokenizer_));
}

Stemmer::~Stemmer() { methods_->xDelete(tokenizer_); }

void Stemmer::stem_word(std::string& word) {
  if (word.size() > kMaxStemmedWordSize) return;
  std::array<char, kMaxStemmedWordSize> input;
  const auto input_size = static_cast<int>(word.copy(input.data(), input.size()));
  // A stem is never longer than its word, so the assignment does not allocate.
  const auto assign_stem = [](void* output, int /*flags*/, const char* stem, int size,
                              int /*start*/, int /*end*/) noexcept {
    static_cast<std::string*>(output)->assign(stem, size);
    return SQLITE_OK;
  };
  check_status(methods_->xTokenize(tokenizer_, &word, FTS5_TOKENIZE_DOCUMENT, input.data(),
                                   input_size, nullptr, 0, assign_stem));
}

}  // namespace gnomon::keywords
