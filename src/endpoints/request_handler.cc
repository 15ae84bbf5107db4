#include "multiproc/endpoints/request_handler.h"

#include <algorithm>
#include <set>

#include "multiproc/base/heap.h"
#include "multiproc/base/result.h"
#include "multiproc/exposition/format.h"
#include "multiproc/report/reports.h"

namespace multiproc::endpoints {
namespace {

using http::Response;
using Resource = DataRequest::Resource;

namespace json = boost::json;

/// Enough to show what is wrong, and to keep the page small.
constexpr std::size_t kFindingsPerCode = 10;
constexpr std::size_t kFindingsOfOneRank = 1000;
constexpr std::size_t kSeriesExplained = 10;
constexpr std::size_t kFormatsKept = 3;

/// Whose values a request needs. With none it takes a diagnosis of its own.
store::Families FamiliesFor(const DataRequest& request) {
  if (request.kind == Resource::kStatus || request.kind == Resource::kExplanation) return store::Families::kNone;
  const bool needs_all = request.kind == Resource::kView || request.kind == Resource::kMetrics ||
                         request.kind == Resource::kFamilies || request.kind == Resource::kHistory;
  return needs_all ? store::Families::kAll : store::Families::kNamed;
}

Response Json(const json::value& value) {
  Response response = Response::Of(200, "application/json", Buffer::Copy(report::Serialize(value)));
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  return response;
}

Response Finish(Response response, const DataRequest& request, const Limits& limits) {
  if (response.status != 200) return response;
  response.headers.emplace_back("Vary", "Accept, Accept-Encoding");
  if (request.gzip) {
    const heap::Ceiling ceiling(limits.memory);
    response.body = std::make_shared<const Buffer>(exposition::Gzip(response.body->view()));
    response.headers.emplace_back("Content-Encoding", "gzip");
  }
  return response;
}

}  // namespace

Response JsonReply(const json::value& value, const DataRequest& request) {
  return Finish(Json(value), request, Limits());
}

const http::Response* LastReply::Find(const DataRequest& request, const service::Reading& reading) const {
  const auto same_rank = [](const merge::MergedRank& a, const merge::MergedRank& b) {
    return a.values == b.values && a.HasSamePlan(b);
  };
  const auto verdict = [](const auto& rank) {
    const health::Verdict& its = rank.second.verdict;
    return std::tuple(its.health, its.nuance, its.has_stale_load);
  };
  const auto state = [](const auto& rank) { return std::pair(rank.first, rank.second->state); };
  const bool answers = response_ && request == request_ && reading.status() && reading.config == config_ &&
                       reading.usage == usage_ && std::ranges::equal(reading.ranks, ranks_, same_rank) &&
                       std::ranges::equal(reading.rosters, rosters_, {}, state, state) &&
                       std::ranges::equal(reading.health, health_, {}, verdict, verdict);
  return answers ? &*response_ : nullptr;
}

void LastReply::Keep(const DataRequest& request, const service::Reading& reading, const http::Response& response) {
  constexpr std::size_t kMostBytes = 256 << 10;
  if (request.kind != DataRequest::Resource::kView && request.kind != DataRequest::Resource::kNamedView) return;
  if (response.status != 200 || !reading.status() || response.body->view().size() > kMostBytes) {
    *this = {};
    return;
  }
  request_ = request;
  response_ = response;
  config_ = reading.config;
  usage_ = reading.usage;
  ranks_ = reading.ranks;
  rosters_ = reading.rosters;
  health_ = reading.health;
}

RequestHandler::RequestHandler(service::Service& service, Telemetry& telemetry, store::Scope scope,
                               bool exporter_metrics)
    : service_(service), telemetry_(telemetry), scope_(scope), exporter_metrics_(exporter_metrics) {
  service_.memory().AddCache(cache_);
}

Status RequestHandler::WithCache(const std::function<void(ViewCache::Content&)>& work) {
  return service_.memory().Run([&] { cache_->Use(work); });
}

bool RequestHandler::Answer(const Requests& batch) {
  bool has_rank = true;
  // The quickest come first.
  for (const store::Families families : {store::Families::kNamed, store::Families::kAll, store::Families::kNone}) {
    std::vector<const Requests::value_type*> alike;
    for (const auto& entry : batch) {
      if (FamiliesFor(entry.first) == families) alike.push_back(&entry);
    }
    if (!alike.empty()) has_rank = AnswerAlike(alike);
  }
  return has_rank;
}

bool RequestHandler::AnswerAlike(Waiting waiting) {
  const store::Families families = FamiliesFor(waiting.front()->first);
  const auto is_history = [](const auto* entry) { return entry->first.kind == Resource::kHistory; };
  const bool page_is_open = std::ranges::any_of(waiting, is_history);
  if (page_is_open || families == store::Families::kNone) service_.WantProcesses(page_is_open);
  const bool with_health =
      std::ranges::any_of(waiting, [](const auto* entry) { return entry->first.goes_by_health(); });
  auto next = waiting.begin();
  const auto reply = [&](const Response& response) {
    for (const http::Respond& respond : (*next++)->second) respond(response);
  };
  bool has_rank = true;
  const Status answered = WithCache([&](ViewCache::Content& cache) {
    while (families == store::Families::kNone && next != waiting.end())
      reply(Finish(Investigate((*next)->first, cache.views), (*next)->first, service_.config()->limits));
    if (next == waiting.end()) return;
    const auto start = Clock::now();
    const service::Reading reading =
        service_.Read({.only = scope_, .families = families, .now = start, .with_health = with_health});
    has_rank = !reading.ranks.empty();
    const Turn turn{reading, cache, Clock::now() - start};
    while (next != waiting.end()) {
      CHECK(scope_ == (*next)->first.scope());
      reply(Reply((*next)->first, turn));
    }
  });
  while (next != waiting.end()) {
    const Error& failure = answered.error();
    Response refusal = Response::Line(503, failure.message);
    if (failure.cause == Cause::kInUse) refusal.headers.emplace_back("Retry-After", "1");
    reply((*next)->first.kind == Resource::kHealth ? UnknownHealth(failure) : refusal);
  }
  return has_rank;
}

Status RequestHandler::Diagnose(const Diagnosed& then) {
  return WithCache([&](ViewCache::Content& cache) {
    const findings::Diagnosis diagnosis = UpdateFindings(cache.views, true);
    then(diagnosis);
  });
}

findings::Diagnosis RequestHandler::UpdateFindings(service::Views& views, bool in_background) {
  CHECK(!scope_);
  findings::Diagnosis diagnosis = findings::Diagnose(service_, views, {.in_background = in_background});
  if (diagnosis.reading.config->layout.command != 0) {
    log_.UpdateBesideCommand(diagnosis.findings, Clock::now());
  } else {
    log_.Update(diagnosis.findings);
  }
  telemetry_.RecordDiagnosis(diagnosis);
  history_.Record(diagnosis.reading);
  return diagnosis;
}

std::vector<Table> RequestHandler::OwnTables(const service::Reading& reading) {
  telemetry_.RecordReading(reading, history_);
  return telemetry_.AppendTo({});
}

Response RequestHandler::Reply(const DataRequest& request, const Turn& turn) {
  if (const Response* same = turn.cache.last_reply.Find(request, turn.reading)) {
    telemetry_.RecordScrape(Seconds(turn.reading_time));
    return *same;
  }
  Response response = Finish(Produce(request, turn), request, turn.reading.config->limits);
  turn.cache.last_reply.Keep(request, turn.reading, response);
  return response;
}

Response RequestHandler::Produce(const DataRequest& request, const Turn& turn) {
  const service::Reading& reading = turn.reading;
  if (request.kind == Resource::kHealth)
    return request.is_for_one_rank() ? RankHealth(reading, request.selector.rank, request.probe)
                                     : ServiceHealth(reading, request.probe);
  if (request.kind == Resource::kOwnMetrics) return Expose(OwnTables(reading), request, turn);
  if (request.kind == Resource::kHistory) {
    history_.Record(reading);
    return Json(history_.Report());
  }
  // Ranks that are expected can be listed without a root, so that each has an `up` of 0.
  const bool listable = request.kind == Resource::kDiscovery && !reading.config->layout.expected.empty();
  if (!reading.status() && !listable && request.kind != Resource::kNamedView)
    return Response::Line(503, reading.status().error().message);
  if (request.kind == Resource::kDiscovery) return Discover(request, turn);
  if (request.kind == Resource::kFamilies)
    return Json(
        report::FamilyList(service_, reading, turn.cache.views, std::bind_front(&RequestHandler::OwnTables, this)));
  return Scrape(request, turn);
}

Response RequestHandler::Scrape(const DataRequest& request, const Turn& turn) {
  const service::Reading& reading = turn.reading;
  const auto start = Clock::now() - turn.reading_time;
  if (request.on_rank_port && reading.config->health.gate_rank_ports) {
    const auto rank = reading.health.find(request.selector.rank);
    if (rank != reading.health.end() && !rank->second.verdict.is_ready())
      return RankHealth(reading, rank->first, health::Probe::kReady);
  }
  const bool is_default = request.kind == Resource::kMetrics;
  const merge::Selector selector = is_default ? service::SelectorOf(reading.config->view) : request.selector;
  const auto tables = request.kind == Resource::kNamedView
                          ? turn.cache.views.ScrapeNamed(reading, request.argument, selector)
                          : turn.cache.views.Scrape(reading, selector);
  if (!tables) return Response::Line(tables.error().cause == Cause::kNotFound ? 404 : 503, tables.error().message);
  Response response;
  if (is_default && exporter_metrics_) {
    telemetry_.RecordReading(reading, history_);
    const bool with_own_usage = reading.config->names_usage && !reading.config->application_usage;
    response = Expose(telemetry_.AppendTo(*tables, with_own_usage), request, turn);
  } else {
    response = Expose(*tables, request, turn);
  }
  telemetry_.RecordScrape(Seconds(Clock::now() - start));
  return response;
}

Response RequestHandler::Expose(Tables tables, const DataRequest& request, const Turn& turn) {
  const heap::Ceiling ceiling(turn.reading.config->limits.memory);
  const auto fitted = [&](exposition::Format format) {
    if (!exposition::FitsEscaping(tables, format.escaping)) format.escaping = exposition::Escaping::kUnderscores;
    return format;
  };
  exposition::Format format = fitted(request.preference.best);
  if (format.syntax == exposition::Syntax::kOpenMetrics &&
      !exposition::FitsOpenMetrics(tables, request.names, format.escaping)) {
    format = fitted(request.preference.text);
  }
  // Each format keeps a copy of the text.
  auto& encoders = turn.cache.encoders[{request.kind, request.selector, request.argument}];
  if (encoders.size() >= kFormatsKept && !encoders.contains(format)) encoders.clear();
  exposition::Encoder& encoder = encoders.try_emplace(format, format).first->second;
  return Response::Of(200, exposition::ContentType(format), encoder.Encode(tables, request.names));
}

Response RequestHandler::Discover(const DataRequest& request, const Turn& turn) {
  const service::Reading& reading = turn.reading;
  const config::Config& config = *reading.config;
  std::set<RankId> ranks;
  for (const auto& [rank, health] : reading.health) ranks.insert(rank);
  // What a server counts for all its ranks together is a target too.
  if (reading.refreshed.ranks_from_label && reading.status()) ranks.insert(std::nullopt);
  json::array groups;
  for (const RankId rank : ranks) {
    json::object labels = {{"__metrics_path__", report::RankRoute(rank)},
                           {"__scheme__", request.tls ? "https" : "http"}};
    if (rank) labels[reading.rank_label()] = std::to_string(*rank);
    for (const Label& label : config.labels) labels[label.name] = label.value;
    groups.push_back(
        json::object{{"targets", json::array{json::value(request.argument)}}, {"labels", std::move(labels)}});
  }
  return Json(groups);
}

Response RequestHandler::Investigate(const DataRequest& request, service::Views& views) {
  if (request.kind == Resource::kStatus) {
    const std::size_t per_code = request.findings_of ? kFindingsOfOneRank : kFindingsPerCode;
    json::object status = report::StatusReport(UpdateFindings(views, false), views, per_code, request.findings_of);
    history_.AddRecent(status);
    return Json(std::move(status));
  }
  const auto query = report::Query::Parse(request.argument);
  if (!query) return Response::Line(400, query.error().message);
  const auto explanation =
      report::Explanation(service_, views, *query, kSeriesExplained, std::bind_front(&RequestHandler::OwnTables, this));
  if (explanation) return Json(*explanation);
  return Response::Line(query->status() ? 503 : 400, explanation.error().message);
}

}  // namespace multiproc::endpoints
