#include "documents/extractor.h"

#include <utility>

#include "documents/record_extractor.h"
#include "documents/worker_extractor.h"

namespace gnomon::documents {
namespace {

class SingleDocumentExtractor final : public Extractor {
 public:
  SingleDocumentExtractor(SourceDocument source, size_t file_size, std::string omissions)
      : source_(std::move(source)), file_size_(file_size), omissions_(std::move(omissions)) {}

  bool advance() override { return !std::exchange(is_consumed_, true); }
  SourceDocument extract_document() override { return std::move(source_); }
  size_t get_consumed_size() const override { return is_consumed_ ? file_size_ : 0; }
  size_t get_buffered_size() const override { return source_.document.text.size(); }
  std::string_view get_omissions() const override { return omissions_; }

 private:
  SourceDocument source_;
  size_t file_size_;
  std::string omissions_;
  bool is_consumed_ = false;
};

}  // namespace

std::unique_ptr<Extractor> create_single_document_extractor(SourceDocument source, size_t file_size,
                                                            std::string omissions) {
  return std::make_unique<SingleDocumentExtractor>(std::move(source), file_size,
                                                   std::move(omissions));
}

std::unique_ptr<Extractor> create_structured_text_extractor(StructuredText document,
                                                            size_t file_size) {
  return create_single_document_extractor(
      {.document = {"", std::move(document.text)}, .structure = std::move(document.structure)},
      file_size, std::move(document.omissions));
}

std::unique_ptr<Extractor> create_extractor(const SourceFile& file, const ReadOptions& options) {
  if (auto extractor = create_worker_extractor(file, options)) return extractor;
  if (auto extractor = create_record_extractor(file, options)) return extractor;
  return create_text_extractor(file, options);
}

}  // namespace gnomon::documents
