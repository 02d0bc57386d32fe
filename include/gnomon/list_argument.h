#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace gnomon {

namespace detail {

/// Numbers are not converted, since that could narrow them.
template <class Value, class T>
concept ListElement =
    std::same_as<std::remove_cvref_t<Value>, T> ||
    (std::is_class_v<T> && std::convertible_to<Value, T>) ||
    (std::same_as<T, std::string> && std::convertible_to<Value, std::string_view>);

/// A view of a temporary that the range's iterator returns, such as a std::string, would dangle.
template <class Reference, class T>
concept OutlivesIteration =
    !std::is_trivially_destructible_v<T> || std::is_lvalue_reference_v<Reference> ||
    std::is_trivially_destructible_v<std::remove_cvref_t<Reference>>;

}  // namespace detail

/// A parameter type that accepts a braced list, a single value, or a container or view of values
/// that convert to T. A contiguous range of T is not copied. Like std::span, it may refer to its
/// argument, so it must not be stored.
template <class T>
class ListArgument : public std::span<const T> {
  using Span = std::span<const T>;

 public:
  ListArgument() = default;

  /// From anything that converts to std::span<const T>.
  template <std::convertible_to<Span> Values>
  ListArgument(Values&& values)  // NOLINT(bugprone-forwarding-reference-overload)
      : Span(to_span(std::forward<Values>(values))) {}

  /// From an iterator and a count or an end iterator, as for std::span.
  template <std::contiguous_iterator Iterator, class End>
    requires std::constructible_from<Span, Iterator, End>
  ListArgument(Iterator first, End end) : Span(first, end) {}

  /// From a single value. A string or a path is one value, although it is also a range.
  template <detail::ListElement<T> Value>
    requires(!std::convertible_to<Value, Span>)
  ListArgument(Value&& value) {  // NOLINT(bugprone-forwarding-reference-overload)
    copy_from(std::span(std::addressof(value), 1));
  }

  /// From any other multi-pass range, such as a std::vector<std::string>.
  template <std::ranges::forward_range Range,
            class Reference = std::ranges::range_reference_t<Range>>
    requires(!std::convertible_to<Range, Span> && !detail::ListElement<Range, T> &&
             detail::ListElement<Reference, T> && detail::OutlivesIteration<Reference, T>)
  ListArgument(Range&& range) {  // NOLINT(bugprone-forwarding-reference-overload)
    copy_from(range);
  }

  /// From {"a", "b"}. It is a template so that the next constructor wins if both are viable.
  template <class = void>
  ListArgument(std::initializer_list<T> values) {
    copy_from(values);
  }

  /// From {{"a", "b"}}, as for std::span. Otherwise "a" and "b" would be the iterator pair of one
  /// string.
  ListArgument(std::initializer_list<std::initializer_list<T>> lists) {
    copy_from(std::views::join(std::span(lists.begin(), lists.size())));
  }

 private:
  static Span to_span(Span values) { return values; }

  template <class Range>
  void copy_from(Range&& range) {
    auto values = std::make_shared<std::vector<T>>();
    if constexpr (std::ranges::sized_range<Range>) values->reserve(std::ranges::size(range));
    for (auto&& value : range) values->emplace_back(value);
    Span::operator=(Span(*values));
    storage_ = std::move(values);
  }

  std::shared_ptr<const std::vector<T>> storage_;
};

/// One text or a list of texts. The characters are never copied.
using TextList = ListArgument<std::string_view>;

}  // namespace gnomon
