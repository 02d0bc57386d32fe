#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "documents/descriptor.h"
#include "documents/traversal.h"
#include "formats/text.h"
#include "formats/text_stream.h"
#include "gnomon/text_reader.h"

namespace gnomon::documents {

using gnomon::get_format_extension;

/// The maximum size in bytes of a document or of one line. SQLite limits a row to 1,000,000,000
/// bytes, which must also hold the id and the metadata.
inline constexpr size_t kMaxDocumentSize = 900'000'000;

/// Opens a listed file. For a discovered file this never blocks or follows a symlink, and throws
/// FileError if the file is no longer regular or its directory was replaced. A regular file that
/// replaced it in the same directory, as an atomic save does, is read.
Descriptor open_source_descriptor(const SourceFile& file);

/// Opens a listed file as text. `encoding` is as in ExtractOptions.
std::unique_ptr<TextStream> open_source(const SourceFile& file,
                                        const std::optional<std::string>& encoding = {});

/// Returns the file as UTF-8 with LF line endings. Throws BinaryFile, PrivateKeyFile (never for an
/// explicit file), FormatError for invalid or oversized text, and FileError.
std::string read_text(const SourceFile& file, const std::optional<std::string>& encoding = {});

/// Throws PrivateKeyFile if `file` is not explicit and `text` contains a private key.
void reject_private_key(const SourceFile& file, std::string_view text);

/// Whether `text` holds a PEM, OpenSSH, PGP, PuTTY or age private key, even indented, quoted or
/// JSON-escaped. A header with no key material after it does not count. Runs in linear time.
bool contains_private_key(std::string_view text);

}  // namespace gnomon::documents
