#pragma once

// The API of text-embeddings-inference (TEI).

#include <string>

#include "service/api_request.h"

namespace gnomon::service {

ResponseBody handle_tei_embed(const ApiRequest& request);
std::string handle_tei_rerank(const ApiRequest& request);
std::string handle_tei_tokenize(const ApiRequest& request);
std::string handle_tei_info(const ApiRequest& request);

}  // namespace gnomon::service
