#pragma once

// Cohere's rerank API. Jina's has the path and the schema of version 1, with a few more keys.

#include <string>

#include "service/api_request.h"

namespace gnomon::service {

std::string handle_cohere_rerank_v1(const ApiRequest& request);
std::string handle_cohere_rerank_v2(const ApiRequest& request);

}  // namespace gnomon::service
