#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon {

/// A view of a parsed JSON value, valid for the lifetime of its JsonDocument. An accessor of the
/// wrong type throws a FormatError that names the file and the key. A missing member reads as null.
class Json {
 public:
  enum class Type : uint8_t { kNull, kBoolean, kNumber, kString, kArray, kObject };
  struct Tape;
  class Iterator;

  inline Type type() const;
  explicit operator bool() const { return type() != Type::kNull; }

  bool boolean() const;
  double number() const;
  /// An integer from 0 to `max_value`.
  size_t unsigned_integer(size_t max_value = SIZE_MAX) const;
  std::string_view string() const;
  /// The source text of a number.
  std::string_view digits() const;

  bool boolean_or(bool default_value) const { return *this ? boolean() : default_value; }
  double number_or(double default_value) const { return *this ? number() : default_value; }
  size_t unsigned_integer_or(size_t default_value) const {
    return *this ? unsigned_integer() : default_value;
  }
  std::string_view string_or(std::string_view default_value) const {
    return *this ? string() : default_value;
  }

  /// The member named `key`. Null has no members, so lookups can be chained.
  Json operator[](std::string_view key) const;
  /// Distinguishes a null member from a missing one.
  bool contains(std::string_view key) const;
  Json at(size_t index) const;
  /// The key of this value in its parent object.
  std::string_view key() const { return key_; }
  /// The element count of an array or member count of an object; 0 for null.
  size_t size() const;
  Iterator begin() const;
  Iterator end() const;

  /// Serializes this value as compact JSON.
  std::string dump() const;

  /// Returns `key()`, or for a value inside an array its path from the outermost array, such as
  /// "documents[1].title". It searches the document, so it is meant for error messages.
  std::string format_path() const;
  /// Throws FormatError with the message "FILE: PATH REASON".
  [[noreturn]] void reject(std::string_view reason) const;

 private:
  friend class JsonDocument;
  Json(const Tape* tape, uint32_t node_index, std::string_view key)
      : tape_(tape), node_index_(node_index), key_(key) {}
  std::string_view get_text(Type expected_type) const;
  size_t parse_unsigned_integer(size_t max_value) const;

  const Tape* tape_;
  uint32_t node_index_;
  /// For a missing member, the node of the object that lacks it; otherwise 0.
  uint32_t parent_index_ = 0;
  std::string_view key_;
};

/// Values in document order. An object's members are pairs of nodes: the key, then the value.
struct Json::Tape {
  static constexpr uint32_t kNotParsed = UINT32_MAX;

  struct Node {
    const char* text;
    uint32_t size;  // The text length, or the child count of a container.
    uint32_t next;  // The index of the first node after this subtree.
    Type type;
    uint32_t short_integer = kNotParsed;  // Set for an unsigned integer of up to 8 digits.
  };

  /// Holds `name`, followed by the text of every node. A small document uses `inline_strings`
  /// instead, which saves an allocation.
  std::unique_ptr<char[]> heap_strings;
  char inline_strings[256];
  std::string_view name;
  std::vector<Node> nodes;  // Node 0 represents every missing member.
};

class Json::Iterator {
 public:
  Iterator(Json parent, uint32_t node_index)
      : parent_(parent), node_index_(node_index), is_object_(parent.type() == Type::kObject) {}
  Json operator*() const;
  Iterator& operator++();
  bool operator==(const Iterator& other) const { return node_index_ == other.node_index_; }

 private:
  Json parent_;
  uint32_t node_index_;
  bool is_object_;
};

// These are inline because they run once per element of a large array or vocabulary.

inline Json::Type Json::type() const { return tape_->nodes[node_index_].type; }

inline size_t Json::unsigned_integer(size_t max_value) const {
  const uint32_t value = tape_->nodes[node_index_].short_integer;
  return value != Tape::kNotParsed && value <= max_value ? value
                                                         : parse_unsigned_integer(max_value);
}

inline Json Json::Iterator::operator*() const {
  if (!is_object_) return {parent_.tape_, node_index_, parent_.key_};
  const Tape::Node& key = parent_.tape_->nodes[node_index_];
  return {parent_.tape_, node_index_ + 1, {key.text, key.size}};
}

inline Json::Iterator& Json::Iterator::operator++() {
  node_index_ = parent_.tape_->nodes[is_object_ ? node_index_ + 1 : node_index_].next;
  return *this;
}

class JsonDocument {
 public:
  /// A document whose root is null.
  JsonDocument();
  /// `name` prefixes every error message. A byte order mark is skipped.
  JsonDocument(std::string_view text, std::string_view name);
  static JsonDocument read(const std::filesystem::path& path);
  /// Throws FormatError if a document of `size` bytes exceeds the limit GNOMON_JSON_MIB.
  static void check_size(size_t size, std::string_view name);
  /// Returns a document with a null root if `path` is nullopt.
  static JsonDocument read_optional(const std::optional<std::filesystem::path>& path);

  Json root() const;
  Json operator[](std::string_view key) const { return root()[key]; }

 private:
  std::shared_ptr<Json::Tape> tape_;
};

}  // namespace gnomon
