#include "multiproc/report/compare.h"

#include <algorithm>
#include <future>
#include <list>
#include <map>
#include <thread>

#include <fmt/format.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/http/client.h"
#include "multiproc/report/verdict.h"

namespace multiproc::report {
namespace {

using namespace std::chrono_literals;
using merge::Selector;
using Values = std::map<std::string, std::vector<SampleValue>>;

constexpr std::size_t kMostBytes = std::size_t{128} << 20;
constexpr std::size_t kMostSamples = 1'000'000;

/// A gauge can go and come back between two of our looks, so a difference must last for several scrapes.
constexpr int kMostScrapes = 8;
constexpr auto kBetweenScrapes = 150ms;
constexpr auto kBetweenLooks = 200us;

/// A series that the server sends twice has two values.

bool HasLabel(const Scrape& scrape, std::string_view name) {
  return std::ranges::any_of(scrape.samples,
                             [&](const exposition::Sample& sample) { return sample.labels.Find(name).has_value(); });
}

/// A server's endpoint has one rank and no label for it, unless the ranks come from that server's label.
Result<Selector> FitSelector(const service::Reading& reading, const Scrape& scrape) {
  const config::Config& config = *reading.config;
  if (reading.refreshed.ranks_from_label || HasLabel(scrape, config.rank_label))
    return Selector{Selector::Kind::kRanks};
  std::vector<int> ranks;
  for (const merge::MergedRank& rank : reading.ranks) {
    if (rank.id) ranks.push_back(*rank.id);
  }
  if (ranks.empty() || config.view == config::DefaultView::kCombined) return service::SelectorOf(config.view);
  if (ranks.size() == 1) return Selector{Selector::Kind::kSingle, ranks.front()};
  return Error{fmt::format("{} has the ranks {}, and the source has no {} label; give --rank N, or --view combined",
                           reading.refreshed.overview->root, fmt::join(ranks, ", "), config.rank_label)};
}

Values ValuesOf(const Scrape& scrape, const Merges& merges) {
  // In OpenMetrics, Python writes the colons of a name as underscores.
  std::map<std::string, std::string> our_names;
  for (const std::string& name : merges.sample_names) {
    std::string written = Underscored(name, NameKind::kLabel);
    if (scrape.open_metrics && !merges.sample_names.contains(written)) our_names.emplace(std::move(written), name);
  }
  Values values;
  for (const exposition::Sample& sample : scrape.samples) {
    const auto ours = our_names.find(sample.name);
    values[SeriesKey(ours != our_names.end() ? ours->second : sample.name, sample.labels)].emplace_back(sample.value);
  }
  return values;
}

/// The worst of the verdicts on the series' values.
ComparedSeries JudgeSeries(const Merges& merges, const std::string& key, const Values& values) {
  const auto found = values.find(key);
  std::vector<ComparedSeries> verdicts;
  for (const SampleValue theirs : found != values.end() ? found->second : std::vector<SampleValue>(1))
    verdicts.push_back({key, theirs, merges.ours.Latest(key), Judge(merges, key, theirs)});
  return std::ranges::max(verdicts, {}, [](const ComparedSeries& one) { return one.verdict.outcome; });
}

/// Whether time may be the cause.
bool IsOpen(const ComparedSeries& series, const Merges& merges) {
  const Agreement outcome = series.verdict.outcome;
  return outcome == Agreement::kUnexplained ||
         (outcome != Agreement::kAgreed && outcome != Agreement::kMoved && merges.ours.HasMoved(series.key));
}

/// Gathers evidence from one view of a service.
class Observer {
 public:
  /// `reading` is a successful one of `service`. Every merge is of the directories that it has.
  Observer(service::Service& service, service::Reading reading, const merge::Selector& selector);

  /// Reads the shards once more.
  Status Look();
  /// Also brings up to date the parts that `Look` leaves.
  const Merges& TakeStock();

  /// As of the last look.
  const service::Reading& reading() const { return reading_; }
  findings::Findings Findings() { return findings::Diagnose(service_, views_).findings; }

 private:
  struct Variant {
    Variant(config::Config config, SeriesLog& into) : service(std::move(config)), history(into) {}

    service::Service service;
    service::Views views;
    SeriesLog& history;
  };

  Status LookAtOurs();

  service::Service& service_;
  service::Views views_;
  service::Reading reading_;
  merge::Selector selector_;
  Merges merges_;
  std::list<Variant> variants_;
};

/// Without liveness or the marker, another run or another of a rank's directories might be chosen.
config::Config PinnedConfig(const service::Reading& reading) {
  config::Config config = *reading.config;
  const std::string& root = reading.refreshed.overview->root;
  config.layout.roots = {locate::LiteralRoot(root)};
  config.layout.discover.reset();
  for (const locate::DirectoryInfo* directory : reading.refreshed.served) {
    if (directory->rank) config.layout.expected[*directory->rank] = directory->path;
  }
  return config;
}

/// Each engine gauge gets a series for every live writer.
std::vector<merge::Rule> KeepWritersApart(std::vector<merge::Rule> rules) {
  for (merge::Rule& rule : rules) {
    rule.across_ranks.reset();
    if (!rule.within_rank || !rule.within_rank->engine) continue;
    rule.within_rank = {.mode = {.fold = Fold::kAll, .live = true}};
    rule.drop = rule.drop.value_or(false);
  }
  rules.emplace_back().drop = true;
  return rules;
}

bool HidesShards(const findings::Finding& finding) {
  return finding.code == "permission_denied" || finding.code == "shard_damaged" ||
         (finding.code == "limit_exceeded" && finding.metric.empty());
}

Observer::Observer(service::Service& service, service::Reading reading, const merge::Selector& selector)
    : service_(service), reading_(std::move(reading)), selector_(selector) {
  const config::Config pinned = PinnedConfig(reading_);
  merges_.rules = pinned.rules;

  config::Config variant = pinned;
  variant.probe_liveness = false;
  variants_.emplace_back(variant, merges_.with_dead_writers);
  variant.rules = {};
  variant.roster = {};
  variants_.emplace_back(variant, merges_.without_rules);

  variant = pinned;
  variant.rules.rules = KeepWritersApart(pinned.rules.rules);
  const bool combined = selector.kind == merge::Selector::Kind::kCombined;
  merges_.by_writer = SeriesLog({"pid", combined ? reading_.rank_label() : ""});
  variants_.emplace_back(variant, merges_.by_writer);
}

Status Observer::LookAtOurs() {
  reading_ = service_.Read();
  if (reading_.status()) merges_.ours.Look(views_.Merge(reading_, selector_));
  return reading_.status();
}

// Ours comes first and last, so that time alone never lets another merge explain what ours does not.
Status Observer::Look() {
  if (Status looked = LookAtOurs(); !looked) return looked;
  for (Variant& variant : variants_) {
    const service::Reading reading = variant.service.Read();
    if (!reading.status()) return reading.status();
    variant.history.Look(variant.views.Merge(reading, selector_));
  }
  return LookAtOurs();
}

const Merges& Observer::TakeStock() {
  merges_.has_dead_writers = reading_.ServedCounts().shards[Liveness::kDead] > 0;
  merges_.read_whole = std::ranges::none_of(Findings(), HidesShards);
  for (const merge::MergedRank& rank : reading_.ranks) {
    if (selector_.kind == merge::Selector::Kind::kSingle && rank.id != selector_.rank) continue;
    for (const merge::RankFamily& family : rank.plan->families) {
      for (std::string& name : ClaimedNames(family.name(), family.type())) merges_.sample_names.insert(std::move(name));
      if (family.is_gauge()) merges_.written_as[family.name()] = family.leader.name.mode;
    }
  }
  return merges_;
}

class Comparer {
 public:
  Comparer(const ScrapeSource& source, Observer& observer) : source_(source), observer_(observer) {}

  Result<std::vector<ComparedSeries>> Run(Scrape scrape) {
    if (Status taken = source_.is_live() ? ScrapeBetweenLooks(scrape) : observer_.Look(); !taken) return taken.error();
    JudgeAll(scrape);
    for (int scrapes = 1; scrapes < kMostScrapes && AnyOpen(); ++scrapes) {
      Status taken = Watch(kBetweenScrapes);
      if (taken && source_.is_live()) taken = ScrapeBetweenLooks(scrape);
      if (!taken) return taken.error();
      JudgeOpen(scrape);
    }
    return std::move(series_);
  }

 private:
  Status ScrapeBetweenLooks(Scrape& scrape) {
    if (Status looked = observer_.Look(); !looked) return looked;
    auto reading = std::async(std::launch::async, &ScrapeSource::Read, &source_);
    // A gauge of requests in progress counts the scrape itself, so looking before and after is not enough.
    for (bool done = false; !done;) {
      done = reading.wait_for(kBetweenLooks) == std::future_status::ready;
      if (Status looked = observer_.Look(); !looked) return looked;
    }
    auto read = reading.get();
    if (!read) return read.error();
    scrape = std::move(*read);
    return {};
  }

  Status Watch(Clock::duration duration) {
    for (const auto end = Clock::now() + duration; Clock::now() < end; std::this_thread::sleep_for(kBetweenLooks)) {
      if (Status looked = observer_.Look(); !looked) return looked;
    }
    return {};
  }

  void JudgeAll(const Scrape& scrape) {
    const Merges& merges = observer_.TakeStock();
    Values values = ValuesOf(scrape, merges);
    for (const std::string& key : merges.ours.Keys()) values.try_emplace(key, 1);
    for (const auto& [key, theirs] : values) series_.push_back(JudgeSeries(merges, key, values));
  }

  void JudgeOpen(const Scrape& scrape) {
    const Merges& merges = observer_.TakeStock();
    const Values values = ValuesOf(scrape, merges);
    const bool busy = merges.ours.HasAnyMoved();
    for (ComparedSeries& series : series_) {
      if (!IsOpen(series, merges)) continue;
      series = JudgeSeries(merges, series.key, values);
      if (series.verdict.outcome == Agreement::kUnexplained && !source_.is_live() &&
          MayHaveMovedSince(merges.ours, busy, series.key, series.theirs))
        series.verdict = {Agreement::kMoved};
    }
  }

  bool AnyOpen() {
    const Merges& merges = observer_.TakeStock();
    return std::ranges::any_of(series_, [&](const ComparedSeries& series) { return IsOpen(series, merges); });
  }

  const ScrapeSource& source_;
  Observer& observer_;
  std::vector<ComparedSeries> series_;
};

}  // namespace

bool ScrapeSource::is_live() const { return http::IsUrl(location_); }

std::string ScrapeSource::name() const {
  return location_ == "-" ? "standard input" : http::WithoutCredentials(location_);
}

Result<Scrape> ScrapeSource::Read() const {
  const auto deadline = Clock::now() + timeout_;
  const auto text = is_live()          ? http::Scrape(location_, deadline, kMostBytes)
                    : location_ == "-" ? ReadToEnd(STDIN_FILENO, kMostBytes, deadline)
                                       : ReadFileBy(deadline, location_, kMostBytes);
  if (!text) {
    const Cause cause = text.error().cause;
    std::string why = text.error().Reason();
    if (cause == Cause::kTooLarge) why = "it is larger than " + HumanBytes(kMostBytes);
    if (cause == Cause::kTimedOut) why = fmt::format("it had not finished after {} s (--timeout)", timeout_.count());
    if (cause == Cause::kNotFound && location_.find(':') != std::string::npos)
      why += "; a URL starts with http:// or https://";
    return Error{fmt::format("cannot read {}: {}", name(), why)};
  }

  Scrape scrape{.open_metrics = exposition::IsOpenMetrics(*text)};
  const Status parsed = exposition::ParseSamples(*text, [&](exposition::Sample sample) -> Status {
    if (scrape.samples.size() == kMostSamples)
      return Error{fmt::format("it has more than {} series", kMostSamples), Cause::kTooLarge};
    scrape.samples.push_back(std::move(sample));
    return {};
  });
  if (!parsed && parsed.error().cause == Cause::kTooLarge)
    return Error{fmt::format("cannot read {}: {}", name(), parsed.error().message)};
  if (!parsed || scrape.samples.empty())
    return Error{
        fmt::format("{} is not Prometheus metrics: {}", name(), parsed ? "it has no series" : parsed.error().message)};
  return scrape;
}

std::size_t Comparison::Count(Agreement outcome) const {
  return std::ranges::count(series, outcome, [](const ComparedSeries& one) { return one.verdict.outcome; });
}

Result<Comparison> Compare(const ScrapeSource& source, config::Config config, std::optional<Selector> selector) {
  auto scrape = source.Read();
  if (!scrape) return scrape.error();
  // The server knows nothing of the labels that our configuration adds.
  config.ChangeWithChoices([&](config::Config& one) {
    one.labels = one.labels.Without([&](Label label) { return !HasLabel(*scrape, label.name); });
    one.application_usage = false;
    one.names_rank_label = one.names_rank_label && HasLabel(*scrape, one.rank_label);
  });
  service::Service service(std::move(config));
  service::Reading reading = service.Read();
  if (!reading.status()) return reading.status().error();
  const Result<Selector> view = selector ? *selector : FitSelector(reading, *scrape);
  if (!view) return view.error();
  if (view->rank && reading.Find(view->rank) == nullptr) return Error{"there is no " + RankName(view->rank)};

  Observer observer(service, std::move(reading), *view);
  auto series = Comparer(source, observer).Run(std::move(*scrape));
  if (!series) return series.error();
  Comparison comparison{source.name(), source.is_live(),   observer.reading().refreshed.overview->root,
                        *view,         std::move(*series), observer.Findings()};
  if (comparison.Count(Agreement::kOnlyInMemory) == comparison.series.size())
    return Error{fmt::format("the shards in {} hold none of the metrics of {}; is that the server's root?",
                             comparison.root, comparison.source)};
  return comparison;
}

}  // namespace multiproc::report
