#include "multiproc/report/compare.h"

#include <algorithm>
#include <future>
#include <map>
#include <thread>

#include <fmt/format.h>

#include "multiproc/report/observer.h"

namespace multiproc::report {
namespace {

using namespace std::chrono_literals;
using merge::Selector;

/// A gauge can go and come back between two of our looks, so a difference must last for several scrapes.
constexpr int kMostScrapes = 8;
constexpr auto kBetweenScrapes = 150ms;
constexpr auto kBetweenLooks = 200us;

/// A series that the server sends twice has two values.
using Values = std::map<std::string, std::vector<SampleValue>>;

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
