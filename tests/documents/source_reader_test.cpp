#include "documents/source_reader.h"

#include <sys/stat.h>

#include "documents/directory_fixture.h"

namespace gnomon::documents {
namespace {

using SourceReaderTest = DirectoryFixture;

/// One full line of base64, which encodes "This is not a key, only filler for unit testing.".
const std::string kBody = "VGhpcyBpcyBub3QgYSBrZXksIG9ubHkgZmlsbGVyIGZvciB1bml0IHRlc3Rpbmcu";

std::string format_pem(std::string_view label, std::string_view body = kBody,
                       std::string_view newline = "\n") {
  return fmt::format("-----BEGIN {0}-----{2}{1}{2}-----END {0}-----{2}", label, body, newline);
}

std::string to_utf16(std::string_view ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char c : ascii) bytes += {c, '\0'};
  return bytes;
}

TEST_F(SourceReaderTest, ReadsAFileReplacedByAnAtomicSave) {
  write_file("a", "old");
  const SourceFile file = list_entries().files.at(0);
  write_file("a.tmp", "new\r\ntext");
  fs::rename(root / "a.tmp", root / "a");
  EXPECT_EQ(read_text(file), "new\ntext\n");
}

TEST_F(SourceReaderTest, RejectsAFileReplacedByAnotherType) {
  write_files({"a", "../secret"});
  const SourceFile file = list_entries().files.at(0);
  fs::remove(file.path);
  EXPECT_THROW(open_source(file), FileError);
  fs::create_symlink(base / "secret", file.path);
  EXPECT_THROW(open_source(file), FileError);
  fs::remove(file.path);
  ASSERT_EQ(mkfifo(file.path.c_str(), 0600), 0);
  EXPECT_THROW(open_source(file), FileError);
  fs::remove(file.path);
  fs::create_directory(file.path);
  EXPECT_THROW(open_source(file), FileError);
}

TEST_F(SourceReaderTest, RejectsAReplacedAncestorDirectory) {
  write_files({"a/b/c", "../outside/b/c"});
  const SourceFile file = list_entries().files.at(0);
  fs::rename(root / "a", base / "moved");
  for (const char* target : {"outside", "moved"}) {
    fs::create_symlink(base / target, root / "a");
    EXPECT_THROW(open_source(file), FileError) << target;
    fs::remove(root / "a");
  }
  fs::rename(base / "outside", root / "a");
  EXPECT_THROW(open_source(file), FileError);
}

TEST_F(SourceReaderTest, ReadsThroughAnExplicitSymlink) {
  write_file("../outside/a", "linked");
  fs::create_symlink(base / "outside", root / "directory");
  fs::create_symlink(base / "outside/a", root / "file");
  for (const char* path : {"directory", "file"})
    EXPECT_EQ(read_text(list_entries({path}).files.at(0)), "linked\n");
}

TEST_F(SourceReaderTest, RejectsOversizedTextBySize) {
  write_file("a", std::string(100'000, 'x'));
  fs::resize_file(root / "a", 1'000'000'000);
  try {
    read_text(list_entries().files.at(0));
    FAIL() << "expected a FormatError";
  } catch (const FormatError& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "1000000000 bytes exceeds the limit of 900000000",
                        error.what());
  }
}

TEST_F(SourceReaderTest, RejectsALineOverTheLimit) {
  write_file("a", "0123456789\n" + std::string(200'000, 'x'));
  LineReader lines(root / "a", 10);
  EXPECT_EQ(lines.next(), "0123456789");
  EXPECT_THROW(lines.next(), FormatError);
}

TEST_F(SourceReaderTest, TreatsNulInUtf16AsBinary) {
  for (const size_t length : {1, 100'000}) {
    write_file("a", to_utf16(std::string(length, 'x') + std::string(length, '\0')));
    EXPECT_THROW(read_text(list_entries().files.at(0)), BinaryFile) << length;
  }
  // U+0078 U+0100 has two adjacent zero bytes in different code units.
  write_file("a", to_utf16("x") + std::string{'\0', '\1'});
  EXPECT_EQ(read_text(list_entries().files.at(0)), "x\xC4\x80\n");
}

TEST_F(SourceReaderTest, RejectsAPrivateKeyUnlessExplicit) {
  const std::string key = format_pem("PRIVATE KEY");
  for (const std::string& content : {key, to_utf16(format_pem("PRIVATE KEY", kBody, "\r\n"))}) {
    write_file("a", content);
    EXPECT_EQ(read_text(list_entries({"a"}).files.at(0)), key);
    try {
      read_text(list_entries().files.at(0));
      FAIL() << "expected a PrivateKeyFile";
    } catch (const PrivateKeyFile& error) {
      EXPECT_EQ(error.what(), (root / "a").native() + " contains a private key");
    }
  }
}

TEST(PrivateKeys, AreFoundInEveryFormatAndEncoding) {
  std::vector<std::string> texts = {
      format_pem("CERTIFICATE") + format_pem("EC PRIVATE KEY"),
      format_pem("PRIVATE KEY", "...") + format_pem("PRIVATE KEY"),
      format_pem("PRIVATE KEY", "SHORTFILLERSHORTFILLER"),
      format_pem("PRIVATE KEY", "VGhpcyBp\\/cyBub3Qg\\u002BYSBrZXks", "\\n"),
      format_pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n" + kBody),
      format_pem("PGP PRIVATE KEY BLOCK", "Comment: " + std::string(300, '.') + "\n\n" + kBody),
      "-----BEGIN PRIVATE KEY-----\n" + kBody,
      "---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nComment: \"a\"\n" + kBody,
      "PuTTY-User-Key-File-3: ssh-rsa\r\nPublic-Lines: 1\r\nAAAA\r\nPrivate-Lines: 1\r\n" + kBody,
      R"({"key": "PuTTY-User-Key-File-2: ssh-rsa\nPrivate-Lines: 12\n)" + kBody,
      "# public key: age1\nAGE-SECRET-KEY-1" + std::string(58, 'Q')};
  for (const char* label : {"PRIVATE KEY", "RSA PRIVATE KEY", "ENCRYPTED PRIVATE KEY",
                            "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"}) {
    for (const char* newline : {"\n", "\r\n", "\n      ", "\\n", "\\r\\n", "\\\\n", " ", "", "\n# ",
                                "\\n\" +\n  \"", "\\n\"\n  b\"", "<br>", "&#10;"}) {
      texts.push_back("key = " + format_pem(label, kBody, newline));
    }
  }
  for (const std::string& text : texts) EXPECT_TRUE(contains_private_key(text)) << text;
}

TEST(PrivateKeys, AreNotFoundInMentionsOrPublicKeys) {
  const std::string header = "-----BEGIN PRIVATE KEY-----";
  const std::string texts[] = {
      "",
      "Y",
      "KEY",
      header,
      format_pem("PUBLIC KEY"),
      format_pem("PGP PUBLIC KEY BLOCK"),
      format_pem("PRIVATE KEY", "..."),
      format_pem("PRIVATE KEY", "MIIEvQIBADANBgkqhkiG9w0B..."),
      format_pem("PRIVATE KEY", "<your key here>") + kBody,
      format_pem("PRIVATE KEY", "\" + base64EncodedPrivateKey + \"", "\\n"),
      header + " characteristically starts it, and -----END PRIVATE KEY----- ends it.",
      header + "\n" + format_pem("CERTIFICATE"),
      header + " was removed in " + std::string(64, 'e'),
      "if (line == \"" + header + "\") return parseUnencryptedPrivateKey(line);",
      "Identities start with AGE-SECRET-KEY-1 and are secret.",
      "PuTTY-User-Key-File-3: starts the file, and Private-Lines: 14 gives the line count."};
  for (const std::string& text : texts) EXPECT_FALSE(contains_private_key(text)) << text;
}

}  // namespace
}  // namespace gnomon::documents
