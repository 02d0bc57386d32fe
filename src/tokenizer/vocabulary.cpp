#include "tokenizer/vocabulary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/errors.h"

namespace gnomon::tokenizer {
namespace {

uint32_t hash_token(std::string_view token) {
  return static_cast<uint32_t>(XXH3_64bits(token.data(), token.size()));
}

}  // namespace

Vocabulary::Vocabulary(size_t expected_token_count) {
  const size_t slot_count = std::bit_ceil(expected_token_count * 3 / 2 + 8);
  slots_.reserve(slot_count);
  advise_huge_pages(slots_.data(), slot_count * sizeof(Slot));
  slots_.resize(slot_count);
  spans_.reserve(expected_token_count);
  bytes_.prepare_append(8 * expected_token_count);
}

size_t Vocabulary::find_slot(std::string_view token, uint32_t hash) const {
  for (size_t index = hash;; ++index) {
    index &= slots_.size() - 1;
    const Slot& slot = slots_[index];
    if (slot.text.begin == kAbsentOffset || (slot.hash == hash && get_text(slot.text) == token))
      return index;
  }
}

void Vocabulary::check_id(std::string_view token, size_t id) {
  if (id >= kMaxIdCount) {
    throw_error<FormatError>("token {:?} has id {}, but ids must be below {}", token, id,
                             kMaxIdCount);
  }
}

void Vocabulary::add(std::string_view token, size_t id) {
  check_id(token, id);
  if (bytes_.size() + token.size() >= kAbsentOffset) {
    throw_error<FormatError>("the vocabulary's tokens total {} bytes; the limit is {}",
                             bytes_.size() + token.size(), kAbsentOffset - 1);
  }
  if (3 * size_ >= 2 * slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.text.begin != kAbsentOffset)
        slots_[find_slot(get_text(slot.text), slot.hash)] = slot;
    }
  }
  const auto begin = static_cast<uint32_t>(bytes_.size());
  bytes_.append(token);
  if (id >= spans_.size()) spans_.resize(id + 1, {kAbsentOffset, kAbsentOffset});
  spans_[id] = {begin, static_cast<uint32_t>(bytes_.size())};
  const uint32_t hash = hash_token(token);
  Slot& slot = slots_[find_slot(token, hash)];
  size_ += slot.text.begin == kAbsentOffset ? 1 : 0;
  slot = {spans_[id], hash, static_cast<TokenId>(id)};
}

void Vocabulary::add_all(std::span<const Entry> entries) {
  constexpr size_t kPrefetchDistance = 12;
  for (size_t i = 0; i < entries.size(); ++i) {
    prefetch(entries[std::min(i + kPrefetchDistance, entries.size() - 1)].token);
    add(entries[i].token, entries[i].id);
  }
}

std::optional<TokenId> Vocabulary::find(std::string_view token) const {
  const Slot& slot = slots_[find_slot(token, hash_token(token))];
  return slot.text.begin == kAbsentOffset ? std::nullopt : std::optional(slot.id);
}

void Vocabulary::prefetch(std::string_view token) const {
  __builtin_prefetch(&slots_[hash_token(token) & (slots_.size() - 1)]);
}

TokenId Vocabulary::require_id(std::string_view token, std::string_view description) const {
  const auto id = find(token);
  if (!id) throw_error<FormatError>("{} {:?} is not in the vocabulary", description, token);
  return *id;
}

}  // namespace gnomon::tokenizer
