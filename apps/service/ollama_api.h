#pragma once

// Ollama's embedding API.

#include "service/api_request.h"

namespace gnomon::service {

ResponseBody handle_ollama_embed(const ApiRequest& request);

}  // namespace gnomon::service
