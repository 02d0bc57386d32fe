#include "documents/worker_protocol.h"

#include <gtest/gtest.h>

#include <functional>

#include "documents/worker_process.h"

namespace gnomon::documents {
namespace {

StructuredText make_reply_document() {
  StructuredTextBuilder builder;
  builder.set_page(3);
  builder.add_heading(1, "Coast");
  builder.add_block(BlockKind::kProse, "école");
  return builder.finish();
}

TEST(WorkerProtocol, RoundTripsText) {
  const StructuredText document = deserialize_text(serialize_text(make_reply_document()));
  EXPECT_EQ(document.text, "Coast\n\nécole");
  EXPECT_EQ(document.structure.headings, (std::vector<std::string>{"", "Coast"}));
  ASSERT_EQ(document.structure.blocks.size(), 2);
  EXPECT_EQ(document.structure.blocks[1].begin, 7);
  EXPECT_EQ(document.structure.blocks[1].page, 3);
}

TEST(WorkerProtocol, RejectsEveryTruncation) {
  const std::string payload = serialize_text(make_reply_document());
  for (size_t size = 0; size < payload.size(); ++size)
    EXPECT_THROW(deserialize_text(payload.substr(0, size)), FormatError) << size;
}

TEST(WorkerProtocol, RejectsViolatedInvariants) {
  const std::function<void(StructuredText&)> mutations[] = {
      [](auto& document) { document.text[0] = '\0'; },
      [](auto& document) { document.text[0] = '\xFF'; },
      [](auto& document) { document.omissions = "\xFF"; },
      [](auto& document) { document.structure.headings[0] = "a"; },
      [](auto& document) { document.structure.headings[1] = "\xFF"; },
      [](auto& document) { document.structure.blocks[1].begin = 2; },
      [](auto& document) { document.structure.blocks[1].begin += 1; },
      [](auto& document) { document.structure.blocks[1].end += 1; },
      [](auto& document) { document.structure.blocks[1].heading_index = 2; }};
  for (const auto& mutate : mutations) {
    StructuredText document = make_reply_document();
    mutate(document);
    EXPECT_THROW(deserialize_text(serialize_text(document)), FormatError);
  }
}

TEST(WorkerProcess, ReportsAnotherProgramAsFileError) {
  EXPECT_THROW(WorkerProcess("/bin/true", {}), FileError);
}

TEST(WorkerProcess, IsNotReusedAfterCancellation) {
  WorkerProcess worker(find_worker_executable(), {});
  const Descriptor file(AT_FDCWD, "/dev/null", O_RDONLY);
  EXPECT_EQ(worker.extract_text({file.get(), DocumentFormat::kHtml}, {}).text, "");
  EXPECT_TRUE(worker.is_reusable());
  std::stop_source stop;
  stop.request_stop();
  EXPECT_THROW(worker.extract_text({file.get(), DocumentFormat::kHtml}, stop.get_token()),
               Cancelled);
  EXPECT_FALSE(worker.is_reusable());
}

}  // namespace
}  // namespace gnomon::documents
