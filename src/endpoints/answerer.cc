#include "multiproc/endpoints/answerer.h"

#include <algorithm>
#include <cerrno>

#include "multiproc/exposition/gzip.h"
#include "multiproc/report/explain.h"
#include "multiproc/report/status.h"

namespace multiproc::endpoints {
namespace {

namespace json = boost::json;
using http::Response;
using Kind = Question::Kind;

/// Enough to show what is wrong, and to keep the page small.
constexpr std::size_t kFindingsPerCode = 10;
constexpr std::size_t kSeriesExplained = 10;
constexpr std::size_t kFormatsKept = 3;

Response Json(const json::value& value) {
  Response response = Response::Of(200, "application/json", Buffer::Copy(report::Serialize(value)));
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  return response;
}

bool NeedsValues(const Question* question) {
  return question->kind == Kind::kView || question->kind == Kind::kMetrics || question->kind == Kind::kExplanation;
}

}  // namespace

void Answerer::Prepare(std::span<const Question* const> questions) {
  const auto start = Clock::now();
  const watch::Rank rank = questions.front()->selector.rank;
  const bool one_rank =
      std::ranges::all_of(questions, [&](const Question* question) { return question->selector.rank == rank; });
  if (std::ranges::any_of(questions, NeedsValues)) {
    service_.Refresh(store::Depth::kValues, one_rank ? rank : std::nullopt);
  } else {
    Inspect();
  }
  refresh_time_ = Clock::now() - start;
}

findings::Survey Answerer::Inspect() {
  service_.Refresh(store::Depth::kGauges);
  if (service_.Survey().needs_values) service_.Refresh(store::Depth::kValues);
  std::erase_if(encoders_, [this](const auto& entry) {
    const watch::Rank rank = entry.first.second.rank;
    return rank && service_.merger().Find(rank) == nullptr;
  });
  return Survey();
}

findings::Survey Answerer::Survey() {
  findings::Survey survey = service_.Survey();
  log_.Update(survey.findings);
  telemetry_.RecordSurvey(survey, service_.config().rank_label);
  telemetry_.RecordStore(service_.store());
  return survey;
}

Response Answerer::Answer(const Question& question) {
  Response response = Produce(question);
  if (response.status != 200) return response;
  response.headers.emplace_back("Vary", "Accept, Accept-Encoding");
  if (question.gzip) {
    response.body = std::make_shared<const Buffer>(exposition::Gzip(response.body->view()));
    response.headers.emplace_back("Content-Encoding", "gzip");
  }
  return response;
}

Response Answerer::Produce(const Question& question) {
  if (question.kind == Kind::kOwnMetrics) {
    Survey();
    return Expose(telemetry_.AppendTo({}), question);
  }
  if (question.kind == Kind::kStatus) return Json(report::StatusReport(service_, Survey(), kFindingsPerCode));
  // Ranks that are expected can be listed without a root, so that each has an `up` of 0.
  const bool listable = question.kind == Kind::kDiscovery && !service_.config().layout.expected.empty();
  if (!service_.status() && !listable) return Response::Line(503, service_.status().error().message);
  if (question.kind == Kind::kDiscovery) return Discover(question);
  return question.kind == Kind::kExplanation ? Explain(question) : Scrape(question);
}

Response Answerer::Scrape(const Question& question) {
  const auto start = Clock::now() - refresh_time_;
  const auto view = service_.Scrape(question.kind == Kind::kMetrics ? service_.DefaultView() : question.selector);
  if (!view) return Response::Line(view.error().code == ENOENT ? 404 : 503, view.error().message);
  Response response;
  if (question.kind == Kind::kMetrics && exporter_metrics_) {
    Survey();
    response = Expose(telemetry_.AppendTo((*view)->tables()), question);
  } else {
    response = Expose((*view)->tables(), question);
  }
  telemetry_.RecordScrape(Seconds(Clock::now() - start));
  return response;
}

Response Answerer::Expose(exposition::Tables tables, const Question& question) {
  exposition::Format format = question.preference.best;
  if (format.syntax == exposition::Syntax::kOpenMetrics &&
      !exposition::FitsOpenMetrics(tables, question.names, format.escaping)) {
    format = question.preference.text;
  }
  // Each format keeps a copy of the text.
  Encoders& encoders = encoders_[{question.kind, question.selector}];
  if (encoders.size() >= kFormatsKept && !encoders.contains(format)) encoders.clear();
  exposition::Encoder& encoder = encoders.try_emplace(format, format).first->second;
  return Response::Of(200, exposition::ContentType(format), encoder.Encode(tables, question.names));
}

Response Answerer::Discover(const Question& question) {
  const config::Config& config = service_.config();
  json::array groups;
  for (const findings::RankStanding& standing : Survey().ranks) {
    json::object labels = {{"__metrics_path__", report::RankRoute(standing.rank)},
                           {"__scheme__", question.tls ? "https" : "http"}};
    if (standing.rank) labels[config.rank_label] = std::to_string(*standing.rank);
    for (const Label& label : config.labels) labels[label.name] = label.value;
    groups.push_back(
        json::object{{"targets", json::array{json::value(question.argument)}}, {"labels", std::move(labels)}});
  }
  return Json(groups);
}

Response Answerer::Explain(const Question& question) {
  const auto query = report::Query::Parse(question.argument);
  if (!query) return Response::Line(400, query.error().message);
  return Json(report::Explanation(service_, *query, kSeriesExplained));
}

}  // namespace multiproc::endpoints
