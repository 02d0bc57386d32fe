#include "documents/document_reader.h"

#include <fmt/format.h>

namespace gnomon::documents {

bool DocumentReader::advance() try {
  if (status_ != Status::kOk) return false;
  if (!extractor_) extractor_ = create_extractor_();
  return extractor_->advance();
} catch (const Cancelled&) {
  throw;
} catch (const Error& error) {
  if (file_.is_explicit && !file_.skips_errors) throw;
  status_ = dynamic_cast<const FileError*>(&error) != nullptr ? Status::kIoError
                                                              : Status::kInvalidContent;
  if (on_skip_) on_skip_(file_.path, error);
  return false;
}

std::optional<SourceDocument> DocumentReader::read_document() {
  while (advance()) {
    if (const std::string_view omissions = extractor_->get_omissions();
        !omissions.empty() && on_skip_) {
      on_skip_(file_.path, IncompleteFile(fmt::format("{}: {}; the rest of the file was read",
                                                      file_.path.native(), omissions)));
    }
    try {
      return extractor_->extract_document();
    } catch (const FormatError& error) {
      reject_document(error);
    }
  }
  return std::nullopt;
}

void DocumentReader::reject_document(const FormatError& error) {
  if (file_.is_explicit && !file_.skips_errors) throw FormatError(error.what());
  ++rejected_count_;
  if (on_skip_) on_skip_(file_.path, error);
}

FormatError make_duplicate_id_error(std::string_view location, std::string_view id,
                                    std::string_view owner) {
  return FormatError(fmt::format("{}: id {:?} is already used by {}", location, id, owner));
}

}  // namespace gnomon::documents
