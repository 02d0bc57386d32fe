// Every weight is in the unit of FusedPassage::evidence.

#include "collection/hybrid_ranking.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "collection/file_signals.h"
#include "collection/passage_terms.h"
#include "collection/score_fusion.h"
#include "core/cancellation.h"
#include "documents/code_structure.h"

namespace gnomon::collection {
namespace {

/// A source file's best passage gets the log-sum-exp of all its candidates, at this temperature.
constexpr double kFileTemperature = 2;
/// A document's n-th passage loses this much, times log2(n).
constexpr double kCodeRepeatPenalty = 4;
constexpr double kProseRepeatPenalty = 0.5;

struct DocumentCandidates {
  bool is_code = false;
  std::vector<FusedPassage> passages;
};

/// Returns the path below its source of a document that is a whole file, and otherwise "".
std::filesystem::path read_document_path(sqlite::Database& database, RowId document) {
  auto row = database.query(
      "SELECT files.path, sources.path FROM documents JOIN files ON files.key = file "
      "LEFT JOIN sources ON sources.key = source WHERE documents.key = ? AND line IS NULL",
      {document});
  return row.next() ? get_path_in_source(row.get_bytes(0), row.get_bytes(1)) : "";
}

/// Groups `passages`, whose keys ascend, and adds the evidence of paths and definitions.
std::vector<DocumentCandidates> group_by_document(const RankingQuery& query,
                                                  std::span<const FusedPassage> passages) {
  Connection& connection = query.context.connection;
  sqlite::Database& database = connection.database();
  const FileSignals signals(connection.get_analyzer(), query.text, query.keywords.terms());
  const bool has_files = database.run("SELECT 1 FROM files").has_value();
  std::vector<DocumentCandidates> documents;
  std::optional<RowId> document;
  std::filesystem::path path;
  double path_evidence = 0;
  for (FusedPassage passage : passages) {
    check_cancellation(query.context.stop);
    auto row =
        database.query("SELECT document, heading, text FROM passages WHERE key = ?", {passage.key});
    if (!row.next()) continue;
    if (std::exchange(document, row.get_integer(0)) != row.get_integer(0)) {
      path = has_files ? read_document_path(database, row.get_integer(0)) : "";
      documents.emplace_back().is_code = !path.empty() && documents::is_source_code(path);
      path_evidence = path.empty() ? 0 : signals.score_path(path, documents.back().is_code);
    }
    passage.evidence += path_evidence;
    if (documents.back().is_code && signals.has_symbols())
      passage.evidence += signals.score_definitions(path, row.get_bytes(1), row.get_bytes(2));
    documents.back().passages.push_back(passage);
  }
  return documents;
}

/// Promotes the best passage of a source file that has several matches, and demotes the others.
/// `document.passages` is in descending order of evidence.
void apply_document_context(DocumentCandidates& document) {
  FusedPassage& best = document.passages[0];
  const double repeat_penalty = document.is_code ? kCodeRepeatPenalty : kProseRepeatPenalty;
  double weight_sum = 0;
  for (size_t rank = 0; FusedPassage& passage : document.passages) {
    weight_sum += std::exp((passage.evidence - best.evidence) / kFileTemperature);
    passage.evidence -= repeat_penalty * std::log2(++rank);
  }
  if (document.is_code) best.evidence += kFileTemperature * std::log(weight_sum);
}

/// Returns 0.5 for slightly more evidence than the best of `passage_count` unrelated passages has:
/// the maximum of n standard normal values is about sqrt(2 ln n). The arctangent does not round
/// strong matches to the same score.
float convert_to_score(double evidence, size_t passage_count) {
  constexpr double kChanceMargin = 0.7;
  constexpr double kScoreWidth = 2;
  const double chance_level =
      std::sqrt(2 * std::log(std::max<size_t>(passage_count, 1))) + kChanceMargin;
  return static_cast<float>(0.5 +
                            std::atan((evidence - chance_level) / kScoreWidth) / std::numbers::pi);
}

}  // namespace

std::vector<RankedPassage> rank_hybrid(const RankingQuery& query, size_t min_depth) {
  std::vector<FusedPassage> passages;
  double max_evidence = -HUGE_VAL;
  for (DocumentCandidates& document :
       group_by_document(query, fuse_scores(query, std::max(min_depth, kMinFusionDepth)))) {
    std::ranges::stable_sort(document.passages, std::greater(), &FusedPassage::evidence);
    max_evidence = std::max(max_evidence, document.passages[0].evidence);
    apply_document_context(document);
    passages.insert(passages.end(), document.passages.begin(), document.passages.end());
  }
  std::ranges::stable_sort(passages, std::greater(), &FusedPassage::evidence);
  std::vector<RankedPassage> ranking;
  ranking.reserve(passages.size());
  for (const auto& [key, vector_score, evidence] : passages) {
    // A promotion changes the order, but many weak matches must not make a strong one.
    const double shifted_evidence = evidence - passages[0].evidence + max_evidence;
    ranking.push_back(
        {key, convert_to_score(shifted_evidence, query.keywords.passage_count()), vector_score});
  }
  return ranking;
}

}  // namespace gnomon::collection
