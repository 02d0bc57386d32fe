#include "service/validation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "service/request_error.h"
#include "support/errors.h"

namespace gnomon::service {
namespace {

/// A parsed path or glob takes far more memory than its JSON text.
constexpr size_t kMaxFilterPathCount = 65536;
constexpr size_t kMaxFilterGlobCount = 256;

std::vector<std::string> parse_globs(Json input) {
  if (input.type() == Json::Type::kArray && input.size() > kMaxFilterGlobCount)
    input.reject(fmt::format("has {} globs; the limit is {}", input.size(), kMaxFilterGlobCount));
  return parse_strings(input);
}

bool starts_with_type(Json array, Json::Type type) {
  return array.size() > 0 && array.at(0).type() == type;
}

}  // namespace

void require_known_keys(Json request, const std::vector<std::string_view>& known_keys) {
  if (request.type() != Json::Type::kObject) request.reject("must be an object");
  std::vector<std::string_view> seen_keys;
  for (const Json member : request) {
    if (std::ranges::count(known_keys, member.key()) == 0) {
      throw_error<InvalidArgument>("the request has the unknown key {:?}; expected one of: {}",
                                   member.format_path(), fmt::join(known_keys, ", "));
    }
    if (std::ranges::count(seen_keys, member.key()) > 0) member.reject("is given twice");
    seen_keys.push_back(member.key());
  }
}

void require_optional_strings(Json request, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) std::ignore = request[key].string_or("");
}

void require_array(Json input, size_t max_size) {
  if (input.type() != Json::Type::kArray) input.reject(input ? "must be an array" : "is missing");
  if (input.size() == 0) {
    throw RequestError{
        RequestError::Kind::kUnsupportedInput,
        fmt::format("{} is empty; expected at least one element", input.format_path())};
  }
  if (input.size() > max_size) {
    throw RequestError{RequestError::Kind::kLimitExceeded,
                       fmt::format("{} has {} elements, but the limit is {}", input.format_path(),
                                   input.size(), max_size)};
  }
}

size_t parse_positive_integer(Json input, size_t default_value) {
  const size_t value = input.unsigned_integer_or(default_value);
  if (value == 0) input.reject("is 0; expected at least 1");
  return value;
}

std::vector<std::string_view> parse_texts(Json input, size_t max_input_count) {
  if (input.type() != Json::Type::kArray) return {input.string()};
  if (starts_with_type(input, Json::Type::kArray) &&
      !starts_with_type(input.at(0), Json::Type::kNumber))
    input.reject("contains a nested array, such as a pair of texts; expected one string per input");
  if (starts_with_type(input, Json::Type::kNumber) || starts_with_type(input, Json::Type::kArray)) {
    throw RequestError{
        RequestError::Kind::kUnsupportedInput,
        fmt::format("{} contains token ids, which may come from another model's tokenizer; "
                    "expected text. In LangChain, set check_embedding_ctx_length=False",
                    input.key())};
  }
  require_array(input, max_input_count);
  std::vector<std::string_view> texts;
  for (const Json text : input) texts.push_back(text.string());
  return texts;
}

std::vector<std::string> parse_strings(Json input) {
  if (!input) return {};
  if (input.type() != Json::Type::kArray) return {std::string(input.string())};
  std::vector<std::string> strings;
  for (const Json element : input) strings.emplace_back(element.string());
  return strings;
}

PathFilter parse_path_filter(Json input) {
  if (!input) return {};
  if (input.type() != Json::Type::kArray) input.reject("must be a list of paths");
  if (input.size() > 0) require_array(input, kMaxFilterPathCount);
  std::vector<std::filesystem::path> paths;
  for (const Json path : input) {
    if (path.string().size() > PATH_MAX) path.reject("exceeds PATH_MAX");
    paths.emplace_back(path.string());
  }
  return paths;
}

void append_vector(Json input, std::vector<float>& values) {
  require_array(input, Index::kMostColumns);
  for (const Json value : input) values.push_back(static_cast<float>(value.number()));
}

QueryOptions parse_query_options(Json request, size_t max_k) {
  QueryOptions options{request["k"] ? request["k"].unsigned_integer(max_k) : 10,
                       parse_search_mode(request["mode"].string_or("hybrid")),
                       request["where"] ? request["where"].dump() : ""};
  if (request["mmr"]) options.diversity = Diversity{static_cast<float>(request["mmr"].number())};
  if (const Json limit = request["max_per_document"])
    options.max_per_document = limit.unsigned_integer(SIZE_MAX);
  if (const Json score = request["min_score"])
    options.min_score = static_cast<float>(score.number());
  options.include = parse_globs(request["include"]);
  options.exclude = parse_globs(request["exclude"]);
  // The library would treat an empty list as no condition.
  if (request["include"] && options.include.empty())
    request["include"].reject("is empty; expected at least one glob");
  return options;
}

}  // namespace gnomon::service
