// The contents of a file or pipe from start to end, decompressed if they are gzip or zstd.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/file.h"

namespace gptsmith {

class ByteSource;

class ByteStream {
 public:
  // "-" is standard input. The first bytes tell the compression, whatever the file's name.
  static ByteStream open(const Path& path, std::string name = "");
  // `bytes` must outlive the stream, and are taken as they are.
  static ByteStream of_memory(std::string_view bytes, std::string name);

  ByteStream(ByteStream&&) noexcept;
  ByteStream& operator=(ByteStream&&) noexcept;
  ~ByteStream();

  // Both give fewer bytes than asked for only at the end. They throw InputError for a cut or damaged archive.
  std::string_view peek(size_t count);
  size_t append_to(std::string& bytes, size_t count);

  const std::string& name() const { return name_; }  // For messages.
  int64_t stored_bytes_read() const;                 // Before decompression.

 private:
  ByteStream(std::unique_ptr<ByteSource> source, std::string name);
  size_t append_from_source(std::string& bytes, size_t count);

  std::unique_ptr<ByteSource> source_;
  std::string name_;
  std::string peeked_;
};

}  // namespace gptsmith
