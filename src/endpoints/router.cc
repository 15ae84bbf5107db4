#include "multiproc/endpoints/router.h"

#include <algorithm>

#include <boost/url/decode_view.hpp>
#include <boost/url/pct_string_view.hpp>
#include <fmt/core.h>

#include "multiproc/base/file.h"
#include "multiproc/base/result.h"
#include "multiproc/base/text.h"

namespace multiproc::endpoints {
namespace {

using http::Response;
using merge::Selector;
using Resource = DataRequest::Resource;

/// The status page, or one of its files.
std::optional<Response> PageAt(std::string_view path) {
  constexpr std::string_view kStatic = "/static/";
  std::string_view file = "index.html";
  std::string type = "text/html";
  if (path != "/") {
    if (!path.starts_with(kStatic) || !(path.ends_with(".js") || path.ends_with(".css"))) return std::nullopt;
    file = path.substr(kStatic.size());
    type = path.ends_with(".js") ? "text/javascript" : "text/css";
  }
  if (Embedded(file).empty()) return std::nullopt;
  Response response = Response::Of(200, type + "; charset=utf-8", Buffer::Copy(Embedded(file)));
  response.headers.emplace_back("Content-Security-Policy", "default-src 'self'; img-src data:");
  response.headers.emplace_back("Cache-Control", "no-cache");
  return response;
}

Response NotAllowed(std::string allowed) {
  Response response = Response::Line(405, "use " + allowed);
  response.headers.emplace_back("Allow", std::move(allowed));
  return response;
}

std::optional<std::string> Decode(std::string_view text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) return std::nullopt;
  return encoded->decode(boost::urls::encoding_opts(true));
}

/// Split by hand, since people type `name[]` and `{`, which a strict parser refuses.
bool ReadParameters(std::string_view query, DataRequest& wanted) {
  for (const std::string_view parameter : Split(query, '&')) {
    const std::size_t equals = parameter.find('=');
    if (equals == std::string_view::npos) continue;
    const auto key = Decode(parameter.substr(0, equals));
    const auto value = Decode(parameter.substr(equals + 1));
    if (!key || !value) return false;
    if (key == "name[]" && !value->empty()) wanted.names.push_back(*value);
    if (key == "metric" && wanted.kind == Resource::kExplanation) wanted.argument = *value;
    if (key == "rank" && wanted.kind == Resource::kStatus) wanted.findings_of = store::Only(ParseIndex(*value));
  }
  return true;
}

/// The route of one rank: `prefix/rank/N`, or `prefix` itself on that rank's own port.
std::optional<DataRequest> RankRequestAt(std::string_view path, const http::Request& request) {
  for (const auto& [prefix, kind] : {std::pair("/metrics", Resource::kView), std::pair("/health", Resource::kHealth)}) {
    const std::string numbered = std::string(prefix) + "/rank/";
    RankId rank = path.starts_with(numbered) ? ParseIndex(path.substr(numbered.size())) : std::nullopt;
    if (path == prefix) rank = request.rank;
    if (rank && (!request.rank || rank == request.rank))
      return DataRequest{
          .kind = kind, .selector = {Selector::Kind::kSingle, rank}, .on_rank_port = request.rank.has_value()};
  }
  return std::nullopt;
}

/// `/metrics/view/NAME`, or `/metrics` on that view's own port, each with or without `/rank/N`.
std::optional<DataRequest> NamedViewRequestAt(std::string_view path, const http::Request& request) {
  std::vector<std::string_view> words = Split(path, '/');
  DataRequest wanted{.kind = Resource::kNamedView, .selector = {Selector::Kind::kCombined}, .argument = request.view};
  if (words.size() >= 4 && words[words.size() - 2] == "rank" && ParseIndex(words.back())) {
    wanted.selector = {Selector::Kind::kSingle, ParseIndex(words.back())};
    words.resize(words.size() - 2);
  }
  if (!path.starts_with("/metrics") || words[1] != "metrics") return std::nullopt;
  if (words.size() == 4 && words[2] == "view" && (request.view.empty() || words[3] == request.view)) {
    wanted.argument = words[3];
  } else if (words.size() != 2) {
    return std::nullopt;
  }
  return wanted.argument.empty() ? std::nullopt : std::optional(wanted);
}

std::optional<DataRequest> DataRequestAt(std::string_view path, const http::Request& request) {
  if (!request.view.empty())
    return path == "/health" ? DataRequest{Resource::kHealth} : NamedViewRequestAt(path, request);
  if (auto wanted = RankRequestAt(path, request); wanted || request.rank) return wanted;
  if (path.starts_with("/metrics/view/")) return NamedViewRequestAt(path, request);
  if (path == "/metrics/root") return DataRequest{.selector = {Selector::Kind::kSingle, std::nullopt}};
  if (path == "/health") return DataRequest{Resource::kHealth};
  if (path == "/metrics") return DataRequest{Resource::kMetrics};
  if (path == "/metrics/ranks") return DataRequest{.selector = {Selector::Kind::kRanks}};
  if (path == "/metrics/combined") return DataRequest{.selector = {Selector::Kind::kCombined}};
  if (path == "/-/metrics") return DataRequest{Resource::kOwnMetrics};
  if (path == "/sd")
    return DataRequest{.kind = Resource::kDiscovery, .argument = request.authority, .tls = request.tls};
  if (path == "/api/status") return DataRequest{Resource::kStatus};
  if (path == "/api/history") return DataRequest{Resource::kHistory};
  if (path == "/api/incidents") return DataRequest{Resource::kIncidents};
  if (constexpr std::string_view kOne = "/api/incidents/"; path.starts_with(kOne))
    return DataRequest{.kind = Resource::kIncidents, .argument = std::string(path.substr(kOne.size()))};
  if (path == "/api/families") return DataRequest{Resource::kFamilies};
  if (path == "/api/explain") return DataRequest{Resource::kExplanation};
  return std::nullopt;
}

/// `/health/ready` and `/health/live` go wherever `/health` does.
std::optional<DataRequest> ProbeOrDataRequestAt(std::string_view path, const http::Request& request) {
  using enum health::Probe;
  for (const auto& [prefix, probe] :
       {std::pair<std::string_view, health::Probe>("/health/ready", kReady), {"/health/live", kLive}}) {
    if (!path.starts_with(prefix)) continue;
    auto wanted = DataRequestAt("/health" + std::string(path.substr(prefix.size())), request);
    if (wanted) wanted->probe = probe;
    return wanted;
  }
  return DataRequestAt(path, request);
}

std::optional<Response> ResponseAt(std::string_view path, const Readiness& readiness) {
  if (path == "/-/healthy")
    return readiness.stuck ? Response::Line(503, "merging is stuck") : Response::Line(200, "Healthy");
  if (path == "/-/ready")
    return readiness.ready ? Response::Line(200, "Ready")
                           : Response::Line(503, "the root is missing, unreadable or still being read");
  return PageAt(path);
}

http::Response HealthLine(const health::Verdict& verdict, health::Probe probe) {
  auto response = http::Response::Line(verdict.Passes(probe) ? 200 : 503,
                                       fmt::format("{}: {}", ToString(verdict.health), verdict.reason));
  response.headers.emplace_back("Cache-Control", "no-store");
  return response;
}

}  // namespace

std::variant<Response, DataRequest, Reload> Route(const http::Request& request, const Readiness& readiness) {
  std::string_view target = request.target;
  if (http::IsUrl(target)) {
    target.remove_prefix(std::min(target.find('/', target.find("//") + 2), target.size()));
  }
  std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);

  const bool on_main_port = !request.rank && request.view.empty();
  if (path == "/-/reload" && on_main_port) {
    if (!readiness.lifecycle_enabled)
      return Response::Line(403, "start with --web.enable-lifecycle to allow this, or send SIGHUP");
    if (request.method != "POST" && request.method != "PUT") return NotAllowed("POST, PUT");
    return Reload{};
  }
  auto wanted = ProbeOrDataRequestAt(path, request);
  auto response = wanted || !on_main_port ? std::nullopt : ResponseAt(path, readiness);
  if (!wanted && !response) return Response::Line(404, "no such route; try /metrics");
  if (request.method != "GET" && request.method != "HEAD") return NotAllowed("GET, HEAD");
  if (!wanted) return std::move(*response);
  if (!ReadParameters(query, *wanted)) return Response::Line(400, "the query has a bad %-escape");
  wanted->preference = exposition::Negotiate(request.accept);
  wanted->gzip = wanted->kind != Resource::kHealth && exposition::AcceptsGzip(request.accept_encoding);
  return std::move(*wanted);
}

http::Response ServiceHealth(const service::Reading& reading, health::Probe probe) {
  const auto& [rank, worst] = reading.WorstFor(probe);
  if (!rank) return HealthLine(worst.verdict, probe);
  std::map<health::Health, int> tally;
  for (const auto& [other, judged] : reading.health) {
    if (reading.Counts(other)) ++tally[judged.verdict.health];
  }
  std::vector<std::string> counts;
  counts.reserve(tally.size());
  for (const auto& [health, count] : tally) counts.push_back(fmt::format("{} {}", count, ToString(health)));
  health::Verdict verdict = worst.verdict;
  verdict.reason = fmt::format("{}: {} (ranks: {})", RankName(rank), verdict.reason, Join(counts, ", "));
  return HealthLine(verdict, probe);
}

http::Response RankHealth(const service::Reading& reading, RankId rank, health::Probe probe) {
  const auto found = reading.health.find(rank);
  if (found != reading.health.end()) return HealthLine(found->second.verdict, probe);
  if (reading.status()) return http::Response::Line(404, "there is no " + RankName(rank));
  const Error& failure = reading.status().error();
  if (failure.cause != Cause::kNotFound) return UnknownHealth(failure);
  return HealthLine({health::Health::kDown, failure.message, health::Nuance::kNeverRan}, probe);
}

http::Response UnknownHealth(const Error& failure) {
  return HealthLine({health::Health::kUnknown, failure.message}, health::Probe::kHealth);
}

}  // namespace multiproc::endpoints
