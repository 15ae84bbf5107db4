#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <tuple>

namespace multiproc {

/// The `limits` section of the configuration.
struct Limits {
  std::size_t bytes_per_shard = std::size_t{512} << 20;
  std::size_t bytes_per_key = std::size_t{64} << 10;
  std::size_t ranks = 4'096;
  std::size_t shards = 500'000;
  std::size_t families_per_shard = 25'000;
  std::size_t families = 100'000;
  std::size_t buckets = 10'000;
  std::size_t series_per_family = 1'000'000;
  std::size_t series = 5'000'000;
  std::size_t memory = SIZE_MAX;
  std::size_t connections = 1'024;
  std::size_t bytes_per_request = std::size_t{16} << 10;
  std::chrono::milliseconds request_timeout = std::chrono::seconds(10);

  /// How many series a directory may hold before the largest families go. It is well above `series`, as the views
  /// apply that exactly, and dead writers' gauges may be held without being served.
  std::size_t series_held() const { return (2 * series) + 20'000; }

  /// Whether shards that were read under the one need not be read again under the other.
  bool ReadsAlike(Limits other) const {
    std::tie(other.connections, other.bytes_per_request, other.request_timeout) =
        std::tie(connections, bytes_per_request, request_timeout);
    return *this == other;
  }
  bool operator==(const Limits&) const = default;
};

/// About what a shard takes in memory, apart from its entries.
inline constexpr std::size_t kBytesPerShard = 1'200;

/// The limits for which a family is left out.
enum class Limit : std::uint8_t { kBuckets, kSeriesPerFamily, kSeries, kMemory };

}  // namespace multiproc
