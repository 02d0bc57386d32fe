// libFuzzer targets, selected by GNOMON_FUZZ_TARGET. Each runs in a directory of fixture files from
// fuzz/seeds.py. Every input must either succeed or throw gnomon::Error.

#include <simdutf.h>

#include <cstring>
#include <fstream>
#include <map>
#include <ranges>
#include <sstream>

#include "collection/metadata_filter.h"
#include "document_targets.h"
#include "documents/code_structure.h"
#include "documents/extractor.h"
#include "documents/front_matter.h"
#include "documents/source_reader.h"
#include "documents/splitter.h"
#include "documents/text_structure.h"
#include "formats/json.h"
#include "gnomon/gnomon.h"
#include "keywords/analyzer.h"
#include "keywords/impacts.h"

namespace gnomon {
namespace {

using Bytes = std::string_view;

constexpr Bytes kTexts[] = {"", " The cat's 12  toys.\r\n", "мир 中文 é\u0301👍<s>[SEP] \xff"};

void assert_true(bool condition) {
  if (!condition) std::abort();
}

/// Splits `input` at NUL bytes and writes one field to each file in `names`; the last file gets the
/// remainder. Returns the first name.
const char* write_files(std::initializer_list<const char*> names, Bytes input) {
  for (const char* const& name : names) {
    const size_t size = &name + 1 == names.end() ? input.npos : input.find('\0');
    std::filesystem::remove(name);
    std::ofstream(name, std::ios::binary) << input.substr(0, size);
    input.remove_prefix(size == input.npos ? input.size() : size + 1);
  }
  return *names.begin();
}

void exercise_tokenizer(const Tokenizer& tokenizer) {
  for (const Bytes text : kTexts) {
    tokenizer.encode_with_offsets(text, text, {.max_length = 20});
    assert_true(simdutf::validate_utf8(tokenizer.decode(tokenizer.encode(text))));
  }
}

void load_tokenizer(const char* path, const char* pattern = "") {
  exercise_tokenizer(Tokenizer(path, {.pattern = pattern, .threads = 1}));
}

void load_model(const char* source) {
  Embedder(source, {.engine = Engine::kNative, .threads = 1}).embed_query(kTexts);
}

/// Consumes the first byte of `input`, and returns the fixture tokenizer that it selects.
const Tokenizer& select_tokenizer(Bytes& input) {
  static const std::vector<Tokenizer> tokenizers = [] {
    std::vector<Tokenizer> loaded;
    for (size_t i = 0; std::filesystem::exists(std::to_string(i) + ".json"); ++i)
      loaded.emplace_back(std::to_string(i) + ".json", TokenizerOptions{.threads = 1});
    return loaded;
  }();
  const size_t selector = input.empty() ? 0 : static_cast<uint8_t>(input[0]);
  input.remove_prefix(input.empty() ? 0 : 1);
  return tokenizers[selector % tokenizers.size()];
}

void fuzz_encode(Bytes text) {
  const Tokenizer& tokenizer = select_tokenizer(text);
  const std::vector<TokenId> ids = tokenizer.encode(text, {.add_special_tokens = false});
  // encode_with_offsets() uses the generic path of each stage: the reference for the fast path.
  const Encoding reference = tokenizer.encode_with_offsets(text, {}, {.add_special_tokens = false});
  assert_true(reference.ids == ids);
  for (const Offset& offset : reference.offsets)
    assert_true(offset.begin <= offset.end && offset.end <= text.size());
  assert_true(
      std::ranges::equal(tokenizer.encode(text, {.add_special_tokens = false, .max_length = 3}),
                         ids | std::views::take(3)));
}

void fuzz_decode(Bytes input) {
  const Tokenizer& tokenizer = select_tokenizer(input);
  std::vector<TokenId> ids(input.size() / 2);
  for (size_t i = 0; i < ids.size(); ++i) std::memcpy(&ids[i], &input[2 * i], 2);
  const DecodeOptions options{.skip_special_tokens = input.size() % 2 == 1};
  assert_true(simdutf::validate_utf8(tokenizer.decode(ids, options)));
  tokenizer.decode_bytes(ids, options);
  StreamDecoder stream(tokenizer, options);
  for (const TokenId id : ids) assert_true(simdutf::validate_utf8(stream.step(id)));
  assert_true(simdutf::validate_utf8(stream.finish()));
}

void fuzz_npy(Bytes input) {
  if (input.size() % 2 == 0) return void(view_npy(std::as_bytes(std::span(input))));
  std::istringstream stream{std::string(input)};
  read_npy(stream);
}

void fuzz_index(Bytes input) {
  Index index = Index::load(write_files({"index"}, input), {.threads = 1});
  const Matrix query(std::vector<float>(index.dimension(), 1), 1, index.dimension());
  index.search(query);
  index.get(index.ids());
  index.add(query);
}

void fuzz_text(Bytes input) {
  documents::contains_private_key(input);
  for (TextReader reader(write_files({"input.txt"}, input)); const auto line = reader.next();)
    assert_true(simdutf::validate_utf8(*line));
  JsonDocument(input, "input").root().dump();
}

/// The first byte selects the format, the text field and the encoding.
void fuzz_records(Bytes input) {
  constexpr const char* kNames[] = {"input.csv", "input.tsv", "input.json", "input.jsonl"};
  const unsigned selector = input.empty() ? 0 : static_cast<uint8_t>(input[0]);
  const char* name = write_files({kNames[selector % 4]}, input.substr(input.empty() ? 0 : 1));
  documents::ReadOptions options;
  if ((selector & 4) != 0) options.text_fields = {"text"};
  if ((selector & 8) != 0) options.encoding = "shift_jis";
  const documents::SourceFile file{.path = name, .is_explicit = true};
  for (const auto extractor = documents::create_extractor(file, options); extractor->advance();) {
    Document document;
    try {
      document = extractor->extract_document().document;
    } catch (const FormatError&) {
      continue;
    }
    assert_true(simdutf::validate_utf8(document.id) && simdutf::validate_utf8(document.text));
    try {
      JsonDocument(document.metadata, "metadata").root().dump();
    } catch (const FormatError&) {
      assert_true(false);
    }
  }
}

void check_structure(Bytes text, const documents::DocumentStructure& structure) {
  size_t end = 0;
  for (const documents::BlockSpan& block : structure.blocks) {
    assert_true(end <= block.begin && block.begin < block.end && block.end <= text.size());
    assert_true(simdutf::validate_utf8(structure.headings.at(block.heading_index)));
    end = block.end;
  }
}

/// `input` is a file name, a newline, and the file's text.
void fuzz_passages(Bytes input) {
  static const Embedder embedder(".", {.threads = 1});
  if (!simdutf::validate_utf8(input)) return;
  const size_t name_size = std::min(input.find('\n'), input.size());
  const Bytes text = input.substr(std::min(name_size + 1, input.size()));
  auto structure = documents::parse_code_structure(text, input.substr(0, name_size));
  if (!structure)
    structure = documents::parse_text_structure(text, {documents::TextSyntax(name_size % 5)});
  check_structure(text, *structure);
  const size_t max_length = size_t{8} << input.size() % 5;
  size_t offset = 0;
  for (const Passage& passage : documents::split_document(text, structure, embedder, max_length)) {
    offset = text.find(passage.text, offset);
    assert_true(offset != text.npos && !passage.text.empty());
    offset += passage.text.size();
    const std::string model_input = documents::format_embedding_input(passage);
    assert_true(simdutf::validate_utf8(model_input));
    assert_true(embedder.count_tokens(model_input, TextKind::kDocument, 999) <= max_length);
  }
}

void fuzz_front_matter(Bytes input) {
  const auto front_matter = documents::parse_front_matter(input);
  if (!front_matter) return;
  assert_true(front_matter->size <= input.size());
  try {
    JsonDocument(front_matter->metadata, "metadata").root().dump();
  } catch (const Error&) {
    std::abort();
  }
}

void fuzz_git_traversal(Bytes input) {
  write_files({".gitignore", ".git/config", ".git/index"}, input);
  documents::list_files(std::array{std::filesystem::current_path()}, {});
}

/// `input` is a JSON filter, a newline, and one JSON metadata object.
void fuzz_filter(Bytes input) {
  const size_t end = std::min(input.find('\n'), input.size());
  collection::MetadataFilter(std::string(input.substr(0, end)))
      .select_metadata(std::array{input.substr(end)});
}

void fuzz_postings(Bytes input) {
  constexpr size_t kRowCount = 8;
  keywords::Bucket bucket = keywords::Bucket::parse(input, kRowCount);
  bucket.erase_rows({true, false, true, false, true, false, true, false});
  const keywords::RowTable rows{std::vector<RowId>(kRowCount), std::vector<uint16_t>(kRowCount)};
  const keywords::ImpactBucket impact_bucket(bucket, rows, 1);
  for (const keywords::Bucket::Entry entry : bucket.entries) {
    for (const keywords::Posting posting : impact_bucket.find_list(entry.term).postings)
      assert_true(posting.frequency > 0 && posting.row % 2 == 1);
  }
  keywords::RowTable::parse(input);
}

void fuzz_analyzer(Bytes text) {
  static keywords::Analyzer analyzer;
  static keywords::WordSplitter splitter;
  // WordSplitter has no chunks and no cache: the reference for Analyzer.
  // Only Analyzer removes ANSI control sequences.
  const std::vector<keywords::Token> tokens = analyzer.extract_tokens(text);
  assert_true(text.find("\x1b[") != text.npos || splitter.split_text(text) == tokens);
  assert_true(
      std::ranges::equal(analyzer.extract_terms(text), tokens, {}, {}, &keywords::Token::term));
  for (const keywords::Token& token : tokens) {
    assert_true(token.begin < token.end && token.end <= text.size());
    assert_true(simdutf::validate_utf8(text.substr(token.begin, token.end - token.begin)));
  }
}

void fuzz_configs(Bytes input) {
  write_files(
      {"modules.json", "config.json", "1_Pooling/config.json", "2_Dense/config.json",
       "config_sentence_transformers.json", "sentence_bert_config.json", "tokenizer_config.json"},
      input);
  load_model(".");
}

void fuzz_safetensors(Bytes input) {
  write_files({"model.safetensors"}, input);
  load_model(input.size() % 4 == 0 ? "." : "static");
}

const std::map<Bytes, void (*)(Bytes)> kTargets = {
    {"pdf", fuzz_document<documents::DocumentFormat::kPdf>},
    {"docx", fuzz_document<documents::DocumentFormat::kDocx>},
    {"pptx", fuzz_document<documents::DocumentFormat::kPptx>},
    {"xlsx", fuzz_document<documents::DocumentFormat::kXlsx>},
    {"odf", fuzz_document<documents::DocumentFormat::kOdt>},
    {"epub", fuzz_document<documents::DocumentFormat::kEpub>},
    {"html", fuzz_document<documents::DocumentFormat::kHtml>},
    {"notebook", fuzz_document<documents::DocumentFormat::kNotebook>},
    {"npy", fuzz_npy},
    {"safetensors", fuzz_safetensors},
    {"onnx", [](Bytes input) { load_model(write_files({"model.onnx"}, input)); }},
    {"configs", fuzz_configs},
    {"index", fuzz_index},
    {"text", fuzz_text},
    {"records", fuzz_records},
    {"passages", fuzz_passages},
    {"front-matter", fuzz_front_matter},
    {"git", fuzz_git_traversal},
    {"filter", fuzz_filter},
    {"postings", fuzz_postings},
    {"analyzer", fuzz_analyzer},
    {"tokenizer-json", [](Bytes input) { load_tokenizer(write_files({"tokenizer.json"}, input)); }},
    {"vocab-txt",
     [](Bytes input) {
       load_tokenizer(write_files({"vocab.txt", "tokenizer_config.json"}, input));
     }},
    {"vocab-json",
     [](Bytes input) {
       load_tokenizer(write_files({"vocab.json", "merges.txt", "tokenizer_config.json"}, input));
     }},
    {"sentencepiece", [](Bytes input) { load_tokenizer(write_files({"spiece.model"}, input)); }},
    {"tiktoken",
     [](Bytes input) { load_tokenizer(write_files({"ranks.tiktoken"}, input), "o200k"); }},
    {"encode", fuzz_encode},
    {"decode", fuzz_decode}};

}  // namespace
}  // namespace gnomon

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto target = gnomon::kTargets.at(std::getenv("GNOMON_FUZZ_TARGET"));
  try {
    target({data, size});
  } catch (const gnomon::Error& error) {
    gnomon::assert_true(*error.what() != '\0');
  }
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

/// Byte mutations rarely leave JSON valid, so one mutation in three replaces a number with a
/// boundary value instead.
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  constexpr std::string_view kBoundaryValues[] = {"0",
                                                  "-1",
                                                  "1e30",
                                                  "0.5",
                                                  "null",
                                                  "65537",
                                                  "2147483647",
                                                  "4294967296",
                                                  "4611686018427387904",
                                                  "18446744073709551615"};
  constexpr const char* kDigits = "0123456789";
  std::string input(data, size);
  const size_t digit_offset = input.find_first_of(kDigits, seed / 30 % (size + 1));
  if (seed % 3 != 0 || digit_offset == input.npos) return LLVMFuzzerMutate(data, size, max_size);
  input.replace(digit_offset, input.find_first_not_of(kDigits, digit_offset) - digit_offset,
                kBoundaryValues[seed / 3 % 10]);
  // A safetensors file starts with the size of its JSON header, which must stay consistent.
  if (uint64_t header_size = 0;
      digit_offset > 8 && input.substr(7, 2) == std::string_view("\0{", 2)) {
    std::memcpy(&header_size, input.data(), sizeof header_size);
    header_size += input.size() - size;
    std::memcpy(input.data(), &header_size, sizeof header_size);
  }
  return input.copy(data, max_size);
}
