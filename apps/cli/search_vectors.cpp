#include <fmt/compile.h>
#include <fmt/format.h>

#include <cmath>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "gnomon/error.h"
#include "gnomon/index.h"
#include "gnomon/npy.h"
#include "support/errors.h"
#include "support/json.h"

namespace gnomon::cli {
namespace {

Index open_index(const Arguments& arguments, size_t query_count) {
  const Device device = Device::parse(arguments.device);
  if (arguments.vectors.extension() == ".safetensors") {
    Index index = Index::load(arguments.vectors, {device, arguments.thread_count});
    if (arguments.metric && parse_metric(*arguments.metric) != index.metric()) {
      throw_error<InvalidArgument>("--metric is {}, but {} was saved with {}", *arguments.metric,
                                   arguments.vectors.native(), name_of(index.metric()));
    }
    return index;
  }
  Matrix vectors = read_npy(arguments.vectors);
  constexpr double kMultiplyAddsPerCoreSecond = 1e11;
  const double core_seconds = static_cast<double>(vectors.values().size()) *
                              static_cast<double>(query_count) / kMultiplyAddsPerCoreSecond;
  // Building the inverted lists takes as long as an exact search for about this many queries.
  const bool is_build_amortized =
      static_cast<double>(query_count) > 1000 + 6 * std::sqrt(vectors.rows());
  return Index(std::move(vectors), {},
               {parse_metric(arguments.metric.value_or("cosine")),
                device.for_job(core_seconds, arguments.thread_count), arguments.thread_count,
                is_build_amortized ? arguments.recall.value_or(1) : 1});
}

}  // namespace

void run_search_vectors(const Arguments& arguments) {
  const Matrix queries = read_npy(arguments.queries);
  const Index index = open_index(arguments, queries.rows());
  TerminalProgressBar progress_bar;
  const Hits hits = index.search(queries, {.k = arguments.k,
                                           .on_progress =
                                               [&](size_t completed_count, size_t total_count) {
                                                 progress_bar.update("searching", completed_count,
                                                                     total_count, "queries");
                                               },
                                           .recall = arguments.recall});
  progress_bar.clear();
  const auto append_hit = [&](size_t hit_index, std::string& output) {
    const size_t query_index = hit_index / hits.per_query;
    const RowId id = hits.ids[hit_index];
    const float score = hits.scores[hit_index];
    if (arguments.json) {
      JsonWriter writer(output, JsonWriter::Style::kSpaced);
      writer.begin_object();
      writer.write_member("query", query_index).write_member("id", id).write_member("score", score);
      writer.end_object();
      output += '\n';
    } else {
      output += fmt::format(FMT_COMPILE("{}\t{}\t{}\n"), query_index, id, score);
    }
  };
  write_records(hits.ids.size(), arguments.thread_count, append_hit);
}

}  // namespace gnomon::cli
