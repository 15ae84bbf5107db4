#pragma once

#include "multiproc/shard/reader.h"

namespace multiproc::testing {

class MemoryBytes final : public shard::Bytes {
 public:
  explicit MemoryBytes(std::string_view bytes) : bytes_(bytes) {}
  std::string_view Read(std::uint64_t offset, std::size_t length) override {
    return offset < bytes_.size() ? bytes_.substr(offset, length) : std::string_view();
  }

 private:
  std::string_view bytes_;
};

}  // namespace multiproc::testing
