#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace multiproc {

/// The `limits` section of the configuration.
struct Limits {
  std::size_t bytes_per_shard = std::size_t{512} << 20;
  std::size_t bytes_per_key = std::size_t{64} << 10;
  std::size_t ranks = 4'096;
  std::size_t shards = 500'000;
  std::size_t series_per_family = 1'000'000;
  std::size_t series = 5'000'000;
  std::size_t memory = SIZE_MAX;
  std::size_t connections = 1'024;
  std::size_t bytes_per_request = std::size_t{16} << 10;
  std::chrono::milliseconds request_timeout = std::chrono::seconds(10);

  bool operator==(const Limits&) const = default;
};

}  // namespace multiproc
