#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "core/errors.h"

namespace gnomon {

/// The names of an enum's values, as options and files spell them.
template <class Enum, size_t N>
using EnumNames = std::array<std::pair<std::string_view, Enum>, N>;

/// The error message names `parameter` and lists the valid names.
template <class ErrorType = InvalidArgument, class Enum, size_t N>
Enum parse_enum(const EnumNames<Enum, N>& names, std::string_view parameter,
                std::string_view name) {
  std::string valid_names;
  for (const auto& [candidate_name, candidate] : names) {
    if (candidate_name == name) return candidate;
    valid_names.append(valid_names.empty() ? "" : ", ").append(candidate_name);
  }
  throw_error<ErrorType>("{} is {:?}, but must be one of: {}", parameter, name, valid_names);
}

template <class Enum, size_t N>
std::string_view get_enum_name(const EnumNames<Enum, N>& names, Enum value) {
  for (const auto& [candidate_name, candidate] : names) {
    if (candidate == value) return candidate_name;
  }
  return {};
}

}  // namespace gnomon
