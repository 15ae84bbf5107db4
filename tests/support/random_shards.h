#pragma once

#include <random>
#include <string>
#include <vector>

#include <fmt/core.h>

/// Names and keys from a pool so small that conflicts and collisions are common.
namespace multiproc::testing {

inline std::string AnyOf(std::mt19937& random, const std::vector<std::string>& choices) {
  return choices[random() % choices.size()];
}

inline std::string RandomShardName(std::mt19937& random, std::size_t id) {
  const std::string kind = AnyOf(random, {"counter", "counter", "histogram", "summary", "gauge_all", "gauge_livesum",
                                          "gauge_min", "gauge_mostrecent"});
  return fmt::format("{}_w{}.db", kind, id);
}

inline std::string RandomKey(std::mt19937& random, const std::string& shard_name) {
  const std::string metric =
      AnyOf(random, {shard_name.substr(0, 9), shard_name.substr(0, 1), "a", "b", "a.b", "a_b", "c_total"});
  std::string labels = AnyOf(random, {R"("l": "")", R"("l": "x")", R"("l": "y")", R"("dp": "1")"});
  std::string suffix;
  if (shard_name.starts_with("counter")) suffix = "_total";
  if (shard_name.starts_with("summary")) suffix = AnyOf(random, {"_sum", "_count"});
  if (shard_name.starts_with("histogram")) suffix = AnyOf(random, {"_sum", "_bucket", "_bucket"});
  if (suffix == "_bucket") labels += fmt::format(R"(, "le": "{}")", AnyOf(random, {"1.0", "2.0", "+Inf"}));
  return fmt::format(R"(["{0}", "{0}{1}", {{{2}}}, "{3}"])", metric, suffix, labels, AnyOf(random, {"Old", "New"}));
}

}  // namespace multiproc::testing
