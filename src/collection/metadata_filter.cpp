#include "collection/metadata_filter.h"

#include <algorithm>
#include <map>

#include "collection/metadata_values.h"
#include "collection/value_index.h"
#include "core/enum_names.h"
#include "gnomon/collection.h"

namespace gnomon::collection {
namespace {

using Node = MetadataFilter::Node;
using enum Node::Kind;

constexpr size_t kMaxConditionCount = 4096;

enum class FieldOperator { kEq, kNe, kGt, kGte, kLt, kLte, kIn, kNin, kExists, kNot };
constexpr EnumNames<FieldOperator, 10> kFieldOperators = {{{"$eq", FieldOperator::kEq},
                                                           {"$ne", FieldOperator::kNe},
                                                           {"$gt", FieldOperator::kGt},
                                                           {"$gte", FieldOperator::kGte},
                                                           {"$lt", FieldOperator::kLt},
                                                           {"$lte", FieldOperator::kLte},
                                                           {"$in", FieldOperator::kIn},
                                                           {"$nin", FieldOperator::kNin},
                                                           {"$exists", FieldOperator::kExists},
                                                           {"$not", FieldOperator::kNot}}};
constexpr EnumNames<Node::Kind, 3> kLogicalOperators = {
    {{"$and", kAnd}, {"$or", kOr}, {"$not", kNot}}};

Node make_parent_node(Node::Kind kind, Node child) {
  Node parent{kind};
  parent.children.push_back(std::move(child));
  return parent;
}

bool has_members(Json value) { return value.type() == Json::Type::kObject && value.size() > 0; }

std::string_view describe_operand(Json operand) {
  switch (operand.type()) {
    case Json::Type::kBoolean:
      return "a boolean";
    case Json::Type::kNumber:
      return "a number";
    case Json::Type::kString:
      return "a string";
    case Json::Type::kArray:
      return operand.size() == 0 ? "an empty array" : "an array";
    case Json::Type::kObject:
      return operand.size() == 0 ? "an empty object" : "an object";
    default:
      return "null";
  }
}

std::string encode_operand(std::string_view key, std::string_view name, Json operand) {
  if (operand.type() == Json::Type::kArray || operand.type() == Json::Type::kObject) {
    throw_error<InvalidArgument>(
        "where: the operand of {} on {:?} is {}; expected a string, a number, a boolean or null",
        name, key, describe_operand(operand));
  }
  return encode_value(operand);
}

/// Returns the values of the same type that satisfy a comparison with `value`.
ValueRange make_comparison_range(FieldOperator comparison, const std::string& value) {
  const auto get_type_end = [&] { return std::string{static_cast<char>(value[0] + 1)}; };
  switch (comparison) {
    case FieldOperator::kGt:
      return {value + '\0', get_type_end()};
    case FieldOperator::kGte:
      return {value, get_type_end()};
    case FieldOperator::kLt:
      return {value.substr(0, 1), value};
    case FieldOperator::kLte:
      return {value.substr(0, 1), value + '\0'};
    default:
      return {value, value + '\0'};
  }
}

/// Returns a range for each distinct element of `values`, in ascending order. Repeated values would
/// each cost a pass over their documents.
std::vector<ValueRange> make_equality_ranges(std::span<const std::string> values) {
  using SortKey = std::pair<AbbreviatedKey, const std::string*>;
  std::vector<SortKey> keys;
  keys.reserve(values.size());
  for (const std::string& value : values) keys.emplace_back(abbreviate_value(value), &value);
  std::ranges::sort(keys, [](const SortKey& left, const SortKey& right) {
    return left.first != right.first ? left.first < right.first : *left.second < *right.second;
  });
  std::vector<ValueRange> ranges;
  ranges.reserve(values.size());
  for (const auto& [key, value] : keys) {
    if (ranges.empty() || ranges.back().lower != *value)
      ranges.push_back(make_comparison_range(FieldOperator::kEq, *value));
  }
  return ranges;
}

class FilterParser {
 public:
  Node parse_conditions(Json conditions) {
    Node node{kAnd};
    for (const Json condition : conditions) {
      node.children.push_back(condition.key().starts_with('$')
                                  ? parse_logical_operator(condition)
                                  : parse_field_condition(condition.key(), condition));
    }
    return node;
  }

 private:
  Node parse_logical_operator(Json operand) {
    count_condition();
    const std::string_view name = operand.key();
    const Node::Kind kind = parse_enum(kLogicalOperators, "where: an operator", name);
    const auto parse_child = [&](Json child) {
      if (!has_members(child)) {
        throw_error<InvalidArgument>("where: an operand of {} is {}; expected a non-empty object",
                                     name, describe_operand(child));
      }
      return parse_conditions(child);
    };
    if (kind == kNot) return make_parent_node(kNot, parse_child(operand));
    if (operand.type() != Json::Type::kArray || operand.size() == 0) {
      throw_error<InvalidArgument>(
          "where: the operand of {} is {}; expected a non-empty array of conditions", name,
          describe_operand(operand));
    }
    Node node{kind};
    for (const Json child : operand) node.children.push_back(parse_child(child));
    return node;
  }

  Node parse_field_condition(std::string_view key, Json condition) {
    if (condition.type() != Json::Type::kObject) return parse_comparison(key, "$eq", condition);
    if (!has_members(condition))
      throw_error<InvalidArgument>(
          "where: the condition on {:?} is empty; expected a value or an operator", key);
    Node node{kAnd};
    for (const Json operand : condition)
      node.children.push_back(parse_comparison(key, operand.key(), operand));
    return node;
  }

  Node parse_comparison(std::string_view key, std::string_view name, Json operand) {
    count_condition();
    const FieldOperator comparison =
        parse_enum(kFieldOperators, fmt::format("where: an operator of {:?}", key), name);
    const auto check_operand = [&](bool is_valid, std::string_view expected) {
      if (is_valid) return;
      throw_error<InvalidArgument>("where: the operand of {} on {:?} is {}; expected {}", name, key,
                                   describe_operand(operand), expected);
    };
    if (comparison == FieldOperator::kNot)
      return make_parent_node(kNot, parse_field_condition(key, operand));
    Node node{.kind = kRanges, .field = encode_field(key)};
    bool is_negated = comparison == FieldOperator::kNe || comparison == FieldOperator::kNin;
    if (comparison == FieldOperator::kExists) {
      check_operand(operand.type() == Json::Type::kBoolean, "true or false");
      node.ranges.push_back({"", "\xFF"});
      is_negated = !operand.boolean();
    } else if (comparison == FieldOperator::kIn || comparison == FieldOperator::kNin) {
      check_operand(operand.type() == Json::Type::kArray, "an array");
      std::vector<std::string> values;
      values.reserve(operand.size());
      for (const Json element : operand) values.push_back(encode_operand(key, name, element));
      node.ranges = make_equality_ranges(values);
    } else {
      check_operand(operand || is_negated || comparison == FieldOperator::kEq,
                    "a value other than null");
      node.ranges.push_back(make_comparison_range(comparison, encode_operand(key, name, operand)));
    }
    return is_negated ? make_parent_node(kNot, std::move(node)) : std::move(node);
  }

  void count_condition() {
    if (++condition_count_ > kMaxConditionCount)
      throw_error<InvalidArgument>("where has more than {} conditions", kMaxConditionCount);
  }

  size_t condition_count_ = 0;
};

KeySet evaluate_node(const Node& node, RowId key_count, MetadataFilter::FindKeys find_keys) {
  if (node.kind == kRanges) return find_keys(node.field, node.ranges);
  if (node.children.empty()) {
    KeySet keys(key_count);
    keys.invert();
    return keys;
  }
  KeySet keys = evaluate_node(node.children[0], key_count, find_keys);
  for (const Node& child : std::span(node.children).subspan(1)) {
    const KeySet child_keys = evaluate_node(child, key_count, find_keys);
    node.kind == kAnd ? keys.intersect(child_keys) : keys.unite(child_keys);
  }
  if (node.kind == kNot) keys.invert();
  return keys;
}

}  // namespace

MetadataFilter::MetadataFilter(const std::string& where) try {
  if (where.empty()) return;
  const JsonDocument conditions(where, "where");
  if (conditions.root().type() != Json::Type::kObject) {
    throw_error<InvalidArgument>("where is {}; expected an object of conditions",
                                 describe_operand(conditions.root()));
  }
  root_ = FilterParser().parse_conditions(conditions.root());
} catch (const FormatError& error) {
  throw InvalidArgument(error.what());
}

KeySet MetadataFilter::evaluate(RowId key_count, FindKeys find_keys) const {
  return evaluate_node(root_, key_count, find_keys);
}

std::vector<RowId> MetadataFilter::select_metadata(
    std::span<const std::string_view> metadata) const {
  const RowId object_count = std::ssize(metadata);
  std::map<std::string, std::vector<ValueIndex::Entry>> field_entries;
  for (RowId index = 0; index < object_count; ++index) {
    for (auto& [field, value] : flatten_metadata(metadata[index]))
      field_entries[field].push_back({std::move(value), {index, index + 1}});
  }
  std::map<std::string, ValueIndex> value_indexes;
  const auto find_keys = [&](const std::string& field, std::span<const ValueRange> ranges) {
    KeySet keys(object_count);
    value_indexes.try_emplace(field, std::move(field_entries[field]))
        .first->second.find_keys(ranges, keys);
    return keys;
  };
  return evaluate(object_count, find_keys).list_keys({0, object_count});
}

}  // namespace gnomon::collection

std::vector<gnomon::RowId> gnomon::select_metadata(const std::string& where,
                                                   std::span<const std::string_view> metadata) {
  return collection::MetadataFilter(where).select_metadata(metadata);
}
