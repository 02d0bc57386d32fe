#pragma once

// OpenAI's embeddings and models APIs.

#include <string>

#include "service/api_request.h"

namespace gnomon::service {

ResponseBody handle_openai_embeddings(const ApiRequest& request);
std::string handle_openai_model_list(const ApiRequest& request);
std::string handle_openai_model(const ApiRequest& request);

}  // namespace gnomon::service
