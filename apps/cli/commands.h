#pragma once

#include "cli/arguments.h"

namespace gnomon::cli {

void run_search(const Arguments& arguments);
void run_search_vectors(const Arguments& arguments);
void run_index(const Arguments& arguments);
void run_status(const Arguments& arguments);
void run_list(const Arguments& arguments);
void run_remove(const Arguments& arguments);
void run_export(const Arguments& arguments);
void run_copy(const Arguments& arguments);
void run_mcp(const Arguments& arguments);
void run_extract(const Arguments& arguments);
void run_serve(const Arguments& arguments);
void run_embed(const Arguments& arguments);
void run_tokenize(const Arguments& arguments);
void run_decode(const Arguments& arguments);
void run_info(const Arguments& arguments);

}  // namespace gnomon::cli
