#include "core/errors.h"
#include "formats/json.h"
#include "gnomon/text_reader.h"

namespace gnomon {

std::vector<TokenId> parse_token_ids(std::string_view json, const std::string& location) {
  const JsonDocument document(json, location);
  const Json array = document.root();
  if (array.type() != Json::Type::kArray) array.reject("must be an array of ids");
  std::vector<TokenId> ids(array.size());
  TokenId* output = ids.data();
  for (const Json id : array) {
    try {
      *output = static_cast<TokenId>(id.unsigned_integer(INT32_MAX));
    } catch (const FormatError&) {
      throw_error<FormatError>("{}: ids[{}] is {}; expected an integer from 0 to {}", location,
                               output - ids.data(), id.dump(), INT32_MAX);
    }
    ++output;
  }
  return ids;
}

}  // namespace gnomon
