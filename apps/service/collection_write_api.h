#pragma once

// Writes to the served collection. Each is one transaction, and durable when its handler returns.

#include <string>

#include "service/api_request.h"

namespace gnomon::service {

std::string handle_upsert(const ApiRequest& request);
/// Deletes by ids or by filter.
std::string handle_delete(const ApiRequest& request);
std::string handle_document_delete(const ApiRequest& request);

}  // namespace gnomon::service
