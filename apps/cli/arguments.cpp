#include "cli/arguments.h"

#include "gnomon/error.h"

namespace gnomon::cli {
namespace {

/// Estimates the CPU time that `model` needs for `text_bytes` of text. The model is not loaded yet,
/// so any other model than kDefaultSearchModel is assumed to be as fast as kDefaultModel.
double estimate_core_seconds(std::string_view model, size_t text_bytes) {
  constexpr double kDefaultModelBytesPerCoreSecond = 30e3;
  constexpr double kSearchModelRelativeCost = 2.5;
  return static_cast<double>(text_bytes) / kDefaultModelBytesPerCoreSecond *
         (model == kDefaultSearchModel ? kSearchModelRelativeCost : 1);
}

ModelOptions make_model_options(const Arguments& arguments, ProgressBar& progress_bar,
                                std::string_view model, size_t text_bytes) {
  const Precision precision = parse_precision(arguments.precision);
  const Device device = Device::parse(arguments.device);
  const double core_seconds = estimate_core_seconds(model, text_bytes);
  return {.device = requires_gpu(precision) ? device
                                            : device.for_job(core_seconds, arguments.thread_count),
          .precision = precision,
          .threads = arguments.thread_count,
          .on_download = progress_bar.make_download_callback()};
}

}  // namespace

std::string Arguments::select_model(std::string_view default_model) const {
  return has_model_option ? model : std::string(default_model);
}

Embedder Arguments::load_embedder(ProgressBar& progress_bar, size_t text_bytes,
                                  std::string_view default_model) const {
  const std::string name = select_model(default_model);
  ModelOptions options = make_model_options(*this, progress_bar, name, text_bytes);
  options.engine = parse_engine(engine);
  options.graph.file = graph;
  options.revision = revision;
  options.query_prefix = query_prefix;
  options.document_prefix = document_prefix;
  if (!tokenizer.empty())
    options.tokenizer.emplace(
        tokenizer, TokenizerOptions{.threads = thread_count,
                                    .on_download = progress_bar.make_download_callback()});
  return Embedder(name, options);
}

std::optional<Reranker> Arguments::load_reranker(ProgressBar& progress_bar,
                                                 size_t text_bytes) const {
  if (!rerank && !reranker) return std::nullopt;
  const std::string name = reranker.value_or(std::string(kDefaultReranker));
  return Reranker(name, make_model_options(*this, progress_bar, name, text_bytes));
}

Tokenizer Arguments::load_tokenizer(ProgressBar& progress_bar) const {
  return Tokenizer(model, {.pattern = pattern,
                           .threads = thread_count,
                           .on_download = progress_bar.make_download_callback(),
                           .revision = revision});
}

CollectionOptions Arguments::make_collection_options(ProgressBar& progress_bar, size_t text_bytes,
                                                     bool create_if_missing) const {
  if (engine != "auto" || !tokenizer.empty())
    throw InvalidArgument("--engine and --tokenizer are not supported with a collection");
  // An existing collection's model is unknown until it is opened, so the estimate uses the default.
  const ModelOptions model_options =
      make_model_options(*this, progress_bar, select_model(kDefaultSearchModel), text_bytes);
  CollectionOptions options{.model = collection_model,
                            .create = create_if_missing,
                            .device = model_options.device,
                            .precision = model_options.precision,
                            .threads = thread_count,
                            .on_download = model_options.on_download,
                            .recall = recall.value_or(1)};
  if (has_model_option) options.model.name = model;
  if (!revision.empty()) options.model.revision = revision;
  if (!graph.empty()) options.model.graph = graph;
  options.model.query_prefix = query_prefix;
  options.model.document_prefix = document_prefix;
  return options;
}

DocumentFilter Arguments::make_document_filter() const {
  if (where == "") throw InvalidArgument("--where is empty; expected a JSON object");
  const std::vector<std::string> no_globs;
  if (update.include == no_globs || update.exclude == no_globs)
    throw InvalidArgument("--include or --exclude is empty; expected a glob");
  return {where.value_or(""), under.empty() ? PathFilter() : PathFilter(under),
          update.include.value_or(no_globs), update.exclude.value_or(no_globs)};
}

}  // namespace gnomon::cli
