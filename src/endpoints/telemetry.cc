#include "multiproc/endpoints/telemetry.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "family_table.h"
#include "multiproc/base/embedded.h"
#include "multiproc/host/process.h"

namespace multiproc::endpoints {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Registry;
using GaugeFamily = prometheus::Family<Gauge>;

std::string Own(const std::string& name) { return "multiproc_exporter_" + name; }

GaugeFamily& Gauges(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

Gauge& OneGauge(Registry& registry, const std::string& name, const std::string& help) {
  return Gauges(registry, name, help).Add({});
}

Counter& OneCounter(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add({});
}

void RaiseTo(Counter& counter, double total) { counter.Increment(total - counter.Value()); }

class ByState {
 public:
  explicit ByState(GaugeFamily& family) {
    for (const Liveness state : {Liveness::kAlive, Liveness::kUnknown, Liveness::kDead})
      gauges_.push_back(&family.Add({{"state", std::string(ToString(state))}}));
  }

  void Set(const Tally& tally) {
    for (std::size_t i = 0; i < gauges_.size(); ++i) gauges_[i]->Set(static_cast<double>(tally.counts[i]));
  }

 private:
  std::vector<Gauge*> gauges_;
};

/// The series of one rank, which go when it does.
class RankMetrics {
 public:
  struct Families {
    GaugeFamily& up;
    GaugeFamily& health;
    GaugeFamily& last_progress;
    GaugeFamily& signal;
  };

  RankMetrics(Families families, prometheus::Labels labels)
      : families_(families), labels_(std::move(labels)), up_(families_.up.Add(labels_)) {
    for (const health::Health health : health::kEveryHealth)
      by_health_[health] = &families_.health.Add(With("health", ToString(health)));
  }
  ~RankMetrics() {
    families_.up.Remove(&up_);
    for (const auto& [health, gauge] : by_health_) families_.health.Remove(gauge);
    for (const auto& [name, gauge] : by_signal_) families_.signal.Remove(gauge);
    if (last_progress_ != nullptr) families_.last_progress.Remove(last_progress_);
  }
  RankMetrics(const RankMetrics&) = delete;
  RankMetrics& operator=(const RankMetrics&) = delete;

  void Set(const health::RankHealth& status) {
    up_.Set(status.is_up() ? 1 : 0);
    for (const auto& [health, gauge] : by_health_) gauge->Set(health == status.verdict.health ? 1 : 0);
    SetSignals(status.is_up() ? status.signals() : health::Signals());
    if (!status.last_progress) return;
    if (last_progress_ == nullptr) last_progress_ = &families_.last_progress.Add(labels_);
    last_progress_->Set(*status.last_progress);
  }

 private:
  /// The rank's label may have this name too.
  prometheus::Labels With(const std::string& name, std::string_view value) const {
    prometheus::Labels labels = labels_;
    labels.emplace(labels_.contains(name) ? "exported_" + name : name, value);
    return labels;
  }

  void SetSignals(const health::Signals& signals) {
    std::erase_if(by_signal_, [&](const auto& kept) {
      const bool has_gone = !ValueOf(signals, kept.first);
      if (has_gone) families_.signal.Remove(kept.second);
      return has_gone;
    });
    for (const auto& [name, signal] : signals) {
      if (!signal.value) continue;
      Gauge*& gauge = by_signal_[name];
      if (gauge == nullptr) gauge = &families_.signal.Add(With("signal", name));
      gauge->Set(*signal.value);
    }
  }

  Families families_;
  prometheus::Labels labels_;
  Gauge& up_;
  std::map<health::Health, Gauge*> by_health_;
  std::map<std::string, Gauge*> by_signal_;
  Gauge* last_progress_ = nullptr;
};

class ProcessMetrics {
 public:
  explicit ProcessMetrics(Registry& registry)
      : cpu_(OneCounter(registry, "process_cpu_seconds_total", "CPU time used, in user and kernel mode.")),
        resident_(OneGauge(registry, "process_resident_memory_bytes", "Resident memory, mapped shards included.")),
        virtual_(OneGauge(registry, "process_virtual_memory_bytes", "Size of the address space.")),
        open_fds_(OneGauge(registry, "process_open_fds", "Open file descriptors.")),
        max_fds_(OneGauge(registry, "process_max_fds", "The limit on open file descriptors.")) {
    OneGauge(registry, "process_start_time_seconds", "When the process started, in Unix time.").Set(WallSeconds());
  }

  /// At most once a second: reading /proc costs more than a small scrape.
  void Update() {
    if (Clock::now() - updated_ < std::chrono::seconds(1)) return;
    updated_ = Clock::now();
    const host::Usage usage = host::OwnUsage();
    RaiseTo(cpu_, usage.cpu_seconds);
    resident_.Set(static_cast<double>(usage.resident_bytes));
    virtual_.Set(static_cast<double>(usage.virtual_bytes));
    open_fds_.Set(static_cast<double>(usage.open_descriptors));
    max_fds_.Set(static_cast<double>(usage.descriptor_limit));
  }

 private:
  Counter& cpu_;
  Gauge& resident_;
  Gauge& virtual_;
  Gauge& open_fds_;
  Gauge& max_fds_;
  Clock::time_point updated_;
};

}  // namespace

struct Telemetry::OwnMetrics {
  Registry registry;
  GaugeFamily& build_info = Gauges(registry, Own("build_info"), "Always 1, with the exporter's version as a label.");
  RankMetrics::Families of_ranks{
      Gauges(registry, Own("rank_up"), "1 if the rank is up, 0 if it is down or missing."),
      Gauges(registry, Own("rank_health"), "1 for the health that the rank has, and 0 for the others."),
      Gauges(registry, Own("rank_last_progress_timestamp_seconds"), "When the rank was last seen to make progress."),
      Gauges(registry, Own("rank_signal"), "Each signal that has a value, for a rank that is up.")};
  GaugeFamily& findings = Gauges(registry, Own("findings"), "Findings present, by code.");
  ByState shards{Gauges(registry, Own("shards"), "Shard files, by the state of their writer.")};
  ByState writers{Gauges(registry, Own("writers"), "Writers that have shards, by state.")};
  Gauge& shard_bytes = OneGauge(registry, Own("shard_bytes"), "Bytes in use in all shards.");
  Gauge& series = OneGauge(registry, Own("series"), "Series in the ranks view.");
  Gauge& reload_successful =
      OneGauge(registry, Own("config_last_reload_successful"), "0 if the last reload was refused.");
  Gauge& reload_time = OneGauge(registry, Own("config_last_reload_success_timestamp_seconds"),
                                "When the configuration in force was loaded.");
  Counter& probes = OneCounter(registry, Own("probes_total"), "Times that a shard was opened to check on its writer.");
  Counter& overflows =
      OneCounter(registry, Own("inotify_overflows_total"), "Times that events were lost and all shards read again.");
  Counter& compacted =
      OneCounter(registry, Own("compacted_shards_total"), "Shards that the daemon has folded or removed.");
  Counter& compaction_failures =
      OneCounter(registry, Own("compaction_failures_total"), "Compactions that ended in an error.");
  prometheus::Histogram& scrape_duration =
      prometheus::BuildHistogram()
          .Name(Own("scrape_duration_seconds"))
          .Help("Time to refresh, merge and encode a view.")
          .Register(registry)
          .Add({}, prometheus::Histogram::BucketBoundaries{0.0001, 0.001, 0.01, 0.1, 1, 10});
  ProcessMetrics process{registry};

  std::map<std::string_view, Gauge*> findings_by_code;
  std::map<RankId, RankMetrics> ranks;
  std::string rank_label;
  std::vector<FamilyTable> tables;
};

Telemetry::Telemetry() : metrics_(std::make_unique<OwnMetrics>()) {
  metrics_->build_info.Add({{"version", std::string(Version())}}).Set(1);
  for (const findings::FindingKind& kind : findings::kKinds) {
    metrics_->findings_by_code[kind.name] = &metrics_->findings.Add({{"code", std::string(kind.name)}});
  }
  RecordReload(true);
}

Telemetry::~Telemetry() = default;

void Telemetry::RecordReading(const service::Reading& reading) {
  OwnMetrics& metrics = *metrics_;
  const std::string& label = reading.config->rank_label;
  if (metrics.rank_label != label ||
      !std::ranges::equal(reading.health | std::views::keys, metrics.ranks | std::views::keys)) {
    metrics.rank_label = label;
    metrics.ranks.clear();
    for (const RankId rank : reading.health | std::views::keys)
      metrics.ranks.try_emplace(rank, metrics.of_ranks,
                                rank ? prometheus::Labels{{label, std::to_string(*rank)}} : prometheus::Labels{});
  }
  for (const auto& [rank, health] : reading.health) metrics.ranks.at(rank).Set(health);
  const service::ShardCounts counts = reading.ServedCounts();
  metrics.shards.Set(counts.shards);
  metrics.writers.Set(counts.writers);
  metrics.shard_bytes.Set(static_cast<double>(counts.bytes));
  RaiseTo(metrics.probes, static_cast<double>(reading.refreshed.probes));
  RaiseTo(metrics.overflows, static_cast<double>(reading.refreshed.overflows));
}

void Telemetry::RecordDiagnosis(const findings::Diagnosis& diagnosis) {
  for (const auto& [name, gauge] : metrics_->findings_by_code) gauge->Set(0);
  for (const findings::Finding& finding : diagnosis.findings)
    metrics_->findings_by_code.at(finding.kind().name)->Increment();
  metrics_->series.Set(static_cast<double>(diagnosis.series));
}

void Telemetry::RecordScrape(double seconds) { metrics_->scrape_duration.Observe(seconds); }

void Telemetry::RecordReload(bool successful) {
  metrics_->reload_successful.Set(successful ? 1 : 0);
  if (successful) metrics_->reload_time.Set(WallSeconds());
}

void Telemetry::RecordCompaction(std::size_t shards, bool successful) {
  metrics_->compacted.Increment(static_cast<double>(shards));
  if (!successful) metrics_->compaction_failures.Increment();
}

std::vector<Table> Telemetry::AppendTo(Tables tables, bool with_process) {
  if (with_process) metrics_->process.Update();
  const std::vector<prometheus::MetricFamily> families = metrics_->registry.Collect();
  metrics_->tables.resize(families.size());
  std::vector<Table> rivals;
  std::ranges::copy_if(tables, std::back_inserter(rivals), [](const Table& table) {
    return table.layout->name.starts_with("process") || table.layout->name.starts_with("multiproc");
  });
  std::vector all(tables.begin(), tables.end());
  for (std::size_t i = 0; i < families.size(); ++i) {
    if (!with_process && families[i].name.starts_with("process_")) continue;
    metrics_->tables[i].Update(families[i]);
    const Table own = metrics_->tables[i].table();
    if (std::ranges::none_of(rivals, [&](const Table& rival) { return Collide(*rival.layout, *own.layout); }))
      all.push_back(own);
  }
  return all;
}

}  // namespace multiproc::endpoints
