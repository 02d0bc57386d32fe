#include "collection/document_batch.h"

#include "collection/passage_vectors.h"
#include "collection/supplied_vectors.h"
#include "core/parallel.h"
#include "documents/splitter.h"

namespace gnomon::collection {
namespace {

constexpr size_t kMaxReplacedVectorCount = size_t{1} << 16;

}  // namespace

Progress scale_progress(const Progress& on_progress, size_t completed_count, size_t batch_count,
                        size_t total_count) {
  return [=, &on_progress](size_t embedded_count, size_t passage_count) {
    if (!on_progress) return;
    on_progress(completed_count + batch_count * embedded_count / std::max<size_t>(passage_count, 1),
                total_count);
  };
}

void DocumentBatch::add_documents(std::vector<Entry> entries) {
  if (entries.empty()) return;
  std::vector<size_t> changed_indices;
  storage_.read([&](Connection& connection) {
    for (Entry& entry : entries) {
      const Document& document = entry.document;
      const auto stored = find_document(connection, document.id);
      const bool has_new_text = !stored || !has_text(connection, *stored, document.text);
      // The same text may have new pages or headings.
      if (has_new_text || entry.structure ||
          !read_supplied_vector(connection.database(), *stored).empty()) {
        changed_indices.push_back(entries_.size());
        if (stored && stored->origin.file && retains_replaced_vectors_)
          retain_vectors(connection.database(), *stored);
      }
      memory_size_ +=
          sizeof(Entry) + document.id.size() + document.text.size() + document.metadata.size();
      entries_.push_back(std::move(entry));
    }
  });
  split_documents(changed_indices);
}

void DocumentBatch::split_documents(std::span<const size_t> indices) {
  if (indices.empty()) return;
  const CollectionEmbedder& model = storage_.model();
  if (embedding_mode_ != EmbeddingMode::kDeferred) model.get_embedder();
  const documents::TokenBudget budget = model.create_token_budget();
  parallel_for(indices.size(), storage_.thread_count(), [&](size_t i, size_t /*worker*/) {
    check_cancellation(stop_);
    Entry& entry = entries_[indices[i]];
    std::vector<EmbeddedPassage>& passages = entry.passages.emplace();
    for (Passage& passage :
         documents::split_document(entry.document.text, std::exchange(entry.structure, {}), budget))
      passages.push_back({std::move(passage), {}});
  });
  storage_.read([&](Connection& connection) {
    for (const size_t index : indices) {
      for (EmbeddedPassage& passage : *entries_[index].passages) {
        memory_size_ +=
            passage.passage.text.size() + model.vector_format().dimension * sizeof(float);
        if (find_vector(connection.database(), passage)) continue;
        unembedded_passages_.push_back(&passage);
        unembedded_size_ += passage.passage.text.size();
      }
    }
  });
}

void DocumentBatch::retain_vectors(sqlite::Database& database, const StoredDocument& document) {
  if (replaced_vectors_.size() > kMaxReplacedVectorCount) replaced_vectors_.clear();
  for (auto rows =
           database.query("SELECT vector, text, first_line, last_line, page, heading "
                          "FROM passages JOIN vectors USING (key) WHERE key >= ? AND key < ?",
                          {document.key, document.key + document.passage_count});
       rows.next();) {
    std::vector<float>& vector =
        replaced_vectors_[documents::format_embedding_input(read_passage(rows, 1))];
    vector.resize(storage_.model().vector_format().dimension);
    copy_vector(database, rows.get_bytes(0), vector);
  }
}

bool DocumentBatch::find_vector(sqlite::Database& database, EmbeddedPassage& passage) {
  if (auto replaced =
          replaced_vectors_.extract(documents::format_embedding_input(passage.passage))) {
    passage.vector = std::move(replaced.mapped());
  } else {
    passage.vector =
        find_stored_vector(database, passage.passage, storage_.model().vector_format().dimension);
  }
  return !passage.vector.empty();
}

void DocumentBatch::embed_passages(const Progress& on_progress) {
  if (embedding_mode_ == EmbeddingMode::kBeforeCommit) {
    compute_passage_vectors(storage_.model(), unembedded_passages_, stop_, on_progress);
    embedded_count_ += unembedded_passages_.size();
  }
  unembedded_passages_.clear();
  unembedded_size_ = 0;
}

Commit DocumentBatch::commit(Clock::duration timeout,
                             FunctionRef<void(Writer&, UpdateReport&)> operation,
                             UpdateReport& report) {
  Commit commit;
  const auto write_entries = [&] {
    embed_passages({});
    UpdateReport counts{.embedded_passages = embedded_count_};
    commit = storage_.write({timeout, stop_}, [&](Writer& writer) { operation(writer, counts); });
    for (const auto& [name, count] : UpdateReport::kFields) report.*count += counts.*count;
  };
  try {
    write_entries();
  } catch (const StaleReadError&) {
    std::vector<size_t> indices;
    for (size_t index = 0; index < entries_.size(); ++index) {
      if (!entries_[index].passages) indices.push_back(index);
    }
    split_documents(indices);
    write_entries();
  }
  entries_.clear();
  memory_size_ = embedded_count_ = 0;
  return commit;
}

}  // namespace gnomon::collection
