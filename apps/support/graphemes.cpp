#include "support/graphemes.h"

#include <utf8proc.h>

#include "support/text.h"

namespace gnomon {

std::vector<Grapheme> split_graphemes(std::string_view text) {
  constexpr size_t kMaxTabWidth = 8;
  std::vector<Grapheme> graphemes;
  utf8proc_int32_t previous_code_point = 0, break_state = 0;
  for (size_t offset = 0; offset < text.size();) {
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t size =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + offset),
                         static_cast<utf8proc_ssize_t>(text.size() - offset), &code_point);
    if (size < 0) code_point = 0;
    const std::string_view character = text.substr(offset, size < 0 ? 1 : size);
    if (utf8proc_grapheme_break_stateful(previous_code_point, code_point, &break_state) ||
        graphemes.empty())
      graphemes.push_back({"", offset, 0});
    const std::string escaped = escape_for_terminal(character);
    graphemes.back().text += escaped;
    graphemes.back().width += code_point == '\t'     ? kMaxTabWidth
                              : escaped != character ? escaped.size()
                                                     : utf8proc_charwidth(code_point);
    previous_code_point = code_point;
    offset += character.size();
  }
  return graphemes;
}

}  // namespace gnomon
