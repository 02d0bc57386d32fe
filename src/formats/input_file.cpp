#include "formats/input_file.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "core/errors.h"

namespace gnomon {
namespace {

constexpr size_t kInputChunkSize = size_t{64} << 10;
constexpr size_t kMaxSignatureSize = 4;
constexpr std::string_view kGzipSignature = "\x1F\x8B\x08";

int open_input_descriptor(const std::filesystem::path& path) {
  const int descriptor = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw_file_error("open", path);
  return descriptor;
}

}  // namespace

struct InputFile::Inflater {
  Inflater() {
    constexpr int kGzipHeaderFlag = 16;
    if (inflateInit2(&stream, MAX_WBITS + kGzipHeaderFlag) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  Buffer<char> input;
  bool is_between_members = false;
};

InputFile::InputFile(const std::filesystem::path& path)
    : InputFile(open_input_descriptor(path), path) {}

InputFile::InputFile(int descriptor, const std::filesystem::path& path)
    : descriptor_(descriptor), name_(path == "-" ? "standard input" : path.native()) {}

InputFile::~InputFile() { close(descriptor_); }

bool InputFile::read_bytes(Buffer<char>& output, size_t max_size) {
  char* destination = output.prepare_append(max_size);
  if (is_at_end_) return false;
  const ssize_t size = TEMP_FAILURE_RETRY(read(descriptor_, destination, max_size));
  if (size < 0) throw_file_error("read", name_);
  output.set_end(destination + size);
  read_size_ += size;
  is_at_end_ = size == 0;
  return size > 0;
}

bool InputFile::read_first_chunk(Buffer<char>& output) {
  const size_t offset = output.size();
  while (read_bytes(output, kInputChunkSize)) {
    if (read_size_ >= kMaxSignatureSize || output.back() == '\n') break;
  }
  const std::string_view chunk(output.data() + offset, read_size_);
  if (!chunk.starts_with(kGzipSignature)) return !chunk.empty();
  inflater_ = std::make_unique<Inflater>();
  inflater_->input.append(chunk);
  output.truncate(offset);
  return false;
}

bool InputFile::read_chunk(Buffer<char>& output) {
  if (read_size_ == 0 && read_first_chunk(output)) return true;
  if (!inflater_) return read_bytes(output, kInputChunkSize);
  Buffer<char>& input = inflater_->input;
  for (const size_t old_size = output.size(); output.size() == old_size; input.clear()) {
    while (input.size() < kGzipChunkSize && read_bytes(input, kGzipChunkSize - input.size())) {
    }
    const bool has_input = !input.empty();
    if (has_input) inflate_chunk(output);
    if (is_at_end_ && !inflater_->is_between_members)
      throw_error<FormatError>("{}: the gzip data is truncated after {} bytes", name_, read_size_);
    if (!has_input) return false;
  }
  return true;
}

void InputFile::inflate_chunk(Buffer<char>& output) {
  auto& [stream, input, is_between_members] = *inflater_;
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  const size_t max_size = output.size() + kMaxInflatedChunkSize;
  do {
    if (is_between_members) {
      // Tape and block devices pad the last member with zeros.
      for (; stream.avail_in > 0 && *stream.next_in == 0; --stream.avail_in) ++stream.next_in;
      if (stream.avail_in == 0) return;
      inflateReset(&stream);
    }
    stream.next_out = reinterpret_cast<Bytef*>(output.prepare_append(kInputChunkSize));
    stream.avail_out = kInputChunkSize;
    const int status = inflate(&stream, Z_NO_FLUSH);
    output.set_end(reinterpret_cast<char*>(stream.next_out));
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_DATA_ERROR)
      throw_error<FormatError>("{}: the gzip data is corrupt: {}", name_, stream.msg);
    if (output.size() > max_size) {
      throw_error<FormatError>(
          "{} exceeds the gzip expansion limit of {} MiB per {} KiB of compressed data; "
          "decompress it first",
          name_, kMaxInflatedChunkSize >> 20, kGzipChunkSize >> 10);
    }
    is_between_members = status == Z_STREAM_END;
  } while (stream.avail_in > 0 || stream.avail_out == 0);
}

}  // namespace gnomon
