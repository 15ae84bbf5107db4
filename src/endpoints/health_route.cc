#include "multiproc/endpoints/health_route.h"

#include <fmt/core.h>

#include "multiproc/base/check.h"
#include "multiproc/base/text.h"

namespace multiproc::endpoints {
namespace {

http::Response HealthLine(health::Health health, std::string_view reason) {
  auto response = http::Response::Line(Fails(health) ? 503 : 200, fmt::format("{}: {}", ToString(health), reason));
  response.headers.emplace_back("Cache-Control", "no-store");
  return response;
}

}  // namespace

http::Response ServiceHealth(const service::Reading& reading) {
  const auto& expected = reading.refreshed.overview->options->layout.expected;
  std::map<health::Health, std::vector<RankId>> ranks;
  for (const auto& [rank, judged] : reading.health) {
    if (expected.empty() || (rank && expected.contains(*rank))) ranks[judged.verdict.health].push_back(rank);
  }
  CHECK(!ranks.empty());
  const auto& [worst, those] = *ranks.begin();
  const std::string& reason = reading.health.at(those.front()).verdict.reason;
  if (!those.front()) return HealthLine(worst, reason);
  std::vector<std::string> counts;
  counts.reserve(ranks.size());
  for (const auto& [health, members] : ranks) counts.push_back(fmt::format("{} {}", members.size(), ToString(health)));
  return HealthLine(worst, fmt::format("{}: {} (ranks: {})", RankName(those.front()), reason, Join(counts, ", ")));
}

http::Response RankHealth(const service::Reading& reading, RankId rank) {
  const auto found = reading.health.find(rank);
  if (found != reading.health.end()) return HealthLine(found->second.verdict.health, found->second.verdict.reason);
  if (reading.status()) return http::Response::Line(404, "there is no " + RankName(rank));
  const Error& failure = reading.status().error();
  return failure.cause == Cause::kNotFound ? HealthLine(health::Health::kDown, failure.message)
                                           : UnknownHealth(failure);
}

http::Response UnknownHealth(const Error& failure) { return HealthLine(health::Health::kUnknown, failure.message); }

}  // namespace multiproc::endpoints
