#include "keywords/analyzer.h"

#include <algorithm>
#include <array>
#include <climits>
#include <random>

#include "core/bytes.h"
#include "core/errors.h"
#include "tokenizer/unicode.h"

namespace gnomon::keywords {
namespace {

constexpr size_t kMinCacheSlotCount = size_t{1} << 10;
constexpr size_t kMaxCacheSlotCount = size_t{1} << 18;
/// A longer chunk rarely repeats.
constexpr size_t kMaxCachedChunkSize = 48;
constexpr std::string_view kControlSequencePrefix = "\x1b[";

constexpr std::array<bool, 256> kIsChunkByte = [] {
  std::array<bool, 256> table{};
  for (size_t byte = 0; byte < table.size(); ++byte)
    table[byte] = byte >= 0x80 || unicode::is_ascii_letter(byte);
  for (const uint8_t byte : std::string_view("0123456789_-.+#")) table[byte] = true;
  return table;
}();

/// Replaces ANSI control sequences, such as the color codes of a log, with spaces.
std::string blank_control_sequences(std::string_view text) {
  std::string result(text);
  for (size_t begin = 0; (begin = result.find(kControlSequencePrefix, begin)) != result.npos;) {
    size_t end = result.find_first_not_of("0123456789:;?", begin + kControlSequencePrefix.size());
    end =
        end == result.npos ? result.size() : end + (unicode::is_ascii_letter(result[end]) ? 1 : 0);
    std::fill(result.data() + begin, result.data() + end, ' ');
  }
  return result;
}

/// Calls `visit(chunk, offset)` for each chunk of `text`.
template <class Visit>
void for_each_chunk(std::string_view text, const Visit& visit) {
  if (text.size() > INT_MAX)
    throw_error<InvalidArgument>("text size = {} bytes exceeds the limit of {}", text.size(),
                                 INT_MAX);
  std::string blanked_text;
  if (text.find(kControlSequencePrefix) != text.npos)
    text = blanked_text = blank_control_sequences(text);
  // The boundaries of a window are collected without branches, which word lengths would defeat.
  constexpr uint32_t kWindowSize = 1024;
  std::array<uint32_t, kWindowSize + 3> boundaries;
  size_t count = 0;
  bool is_inside = false;
  for (uint32_t offset = 0; offset < text.size();) {
    for (const uint32_t end = std::min<size_t>(offset + kWindowSize, text.size()); offset < end;
         ++offset) {
      const bool is_chunk_byte = kIsChunkByte[static_cast<uint8_t>(text[offset])];
      boundaries[count] = offset;
      count += is_chunk_byte != std::exchange(is_inside, is_chunk_byte) ? 1 : 0;
    }
    if (offset == text.size() && is_inside) boundaries[count++] = offset;
    for (size_t i = 0; i + 1 < count; i += 2)
      visit({text.data() + boundaries[i], boundaries[i + 1] - boundaries[i]}, boundaries[i]);
    if (count % 2 == 1) boundaries[0] = boundaries[count - 1];
    count %= 2;
  }
}

}  // namespace

int64_t Analyzer::get_version() { return 10'000 * kVersion + Normalizer::get_unicode_version(); }

Analyzer::Analyzer() : hash_seed_(std::random_device()()), cache_(kMinCacheSlotCount) {}

const std::vector<Term>& Analyzer::extract_terms(std::string_view text) {
  terms_.clear();
  for_each_chunk(text, [&](std::string_view chunk, uint32_t /*offset*/) {
    for (const Token& token : split_chunk(chunk)) terms_.push_back(token.term);
  });
  return terms_;
}

std::vector<Term> Analyzer::extract_query_terms(std::string_view query) {
  std::vector<Term> terms;
  for_each_chunk(query, [&](std::string_view chunk, uint32_t /*offset*/) {
    for (const Token& token : splitter_.split_text(chunk, true)) terms.push_back(token.term);
  });
  std::ranges::sort(terms);
  terms.erase(std::ranges::unique(terms).begin(), terms.end());
  return terms;
}

const std::vector<Token>& Analyzer::extract_tokens(std::string_view text) {
  tokens_.clear();
  for_each_chunk(text, [&](std::string_view chunk, uint32_t offset) {
    for (const auto [term, begin, end] : split_chunk(chunk))
      tokens_.push_back({term, offset + begin, offset + end});
  });
  return tokens_;
}

inline std::span<const Token> Analyzer::split_chunk(std::string_view chunk) {
  if (chunk.size() > kMaxCachedChunkSize) return splitter_.split_text(chunk);
  const uint64_t hash = hash_bytes(chunk, hash_seed_) | uint64_t{1} << 63;
  const CacheEntry& entry = find_slot(hash);
  if (entry.chunk_hash == 0) return insert_chunk(chunk, hash);
  return std::span(cached_tokens_).subspan(entry.token_offset, entry.token_count);
}

std::span<const Token> Analyzer::insert_chunk(std::string_view chunk, uint64_t hash) {
  if (2 * cached_chunk_count_ >= cache_.size()) {
    cache_.assign(std::min(4 * cache_.size(), kMaxCacheSlotCount), {});
    cached_tokens_.clear();
    cached_chunk_count_ = 0;
  }
  const std::vector<Token>& tokens = splitter_.split_text(chunk);
  const auto token_offset = static_cast<uint32_t>(cached_tokens_.size());
  cached_tokens_.insert(cached_tokens_.end(), tokens.begin(), tokens.end());
  find_slot(hash) = {hash, token_offset, static_cast<uint32_t>(tokens.size())};
  ++cached_chunk_count_;
  return tokens;
}

Analyzer::CacheEntry& Analyzer::find_slot(uint64_t hash) {
  for (size_t index = hash;; ++index) {
    CacheEntry& entry = cache_[index & (cache_.size() - 1)];
    if (entry.chunk_hash == hash || entry.chunk_hash == 0) return entry;
  }
}

}  // namespace gnomon::keywords
