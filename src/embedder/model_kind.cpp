#include "embedder/model_source.h"
#include "gnomon/reranker.h"

namespace gnomon {

bool is_cross_encoder(const std::string& model, const ModelOptions& options) {
  return embedder::is_saved_as_cross_encoder(
      resolve_model_source(model, options, embedder::Task::kEmbed).files,
      options.tokenizer.has_value());
}

}  // namespace gnomon
