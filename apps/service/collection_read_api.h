#pragma once

// Searching, listing and fetching the documents of the served collection.

#include <string>

#include "service/api_request.h"

namespace gnomon::service {

std::string handle_search(const ApiRequest& request);
std::string handle_document_list(const ApiRequest& request);
std::string handle_document(const ApiRequest& request);

}  // namespace gnomon::service
