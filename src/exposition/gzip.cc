#include "multiproc/exposition/gzip.h"

#include <new>

#include <libdeflate.h>

namespace multiproc::exposition {

Buffer Gzip(std::string_view bytes) {
  thread_local const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  const std::size_t capacity = libdeflate_gzip_compress_bound(compressor.get(), bytes.size());
  Buffer buffer(capacity);
  buffer.EndAt(buffer.data() +
               libdeflate_gzip_compress(compressor.get(), bytes.data(), bytes.size(), buffer.data(), capacity));
  // The room for the worst case would stay taken for as long as the client reads.
  return Buffer::Copy(buffer.view());
}

}  // namespace multiproc::exposition
