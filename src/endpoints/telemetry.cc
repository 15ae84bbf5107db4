#include "multiproc/endpoints/telemetry.h"

#include <algorithm>
#include <map>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "multiproc/base/file.h"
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

/// One of prometheus-cpp's families as a table, so that our encoder writes it in every format.
Table TableOf(const prometheus::MetricFamily& family, SmallTable& table) {
  TableLayout header{.name = family.name, .help = family.help};
  if (family.type == prometheus::MetricType::Counter) header.type = Type::kCounter;
  if (family.type == prometheus::MetricType::Histogram) header.type = Type::kHistogram;
  for (const prometheus::ClientMetric& metric : family.metric) {
    Labels::List labels;
    for (const auto& label : metric.label) labels.push_back({label.name, label.value});
    std::vector<double> bounds;
    std::vector<double> cells;
    for (const auto& bucket : metric.histogram.bucket) {
      bounds.push_back(bucket.upper_bound);
      cells.push_back(static_cast<double>(bucket.cumulative_count));
    }
    if (header.type == Type::kHistogram) {
      cells.insert(cells.end(), {static_cast<double>(metric.histogram.sample_count), metric.histogram.sample_sum});
    } else {
      cells = {header.type == Type::kCounter ? metric.counter.value : metric.gauge.value};
    }
    table.Add(Labels(labels), cells, bounds);
  }
  return table.Finish(std::move(header));
}

/// Where the server's series have another label for the rank, these have both.
Labels LabelsOfRank(const service::Reading& reading, RankId rank) {
  if (!rank) return {};
  const std::string number = std::to_string(*rank);
  return Labels{{reading.config->rank_label, number}}.With({{reading.rank_label(), number}});
}

/// The rank's label may have this name too.
Labels WithLabel(const Labels& of_rank, const std::string& name, std::string_view value) {
  return of_rank.With({{of_rank.Find(name) ? "exported_" + name : name, value}});
}

/// A rank's signals, without load that is known not to be there, and the two sides of each figure of latency. A root
/// beside ranks has no health, and only those.
std::map<std::string, double> SignalsToExport(const health::RankHealth* rank,
                                              const health::ByQuotient<health::Rise::Fraction>& counted) {
  std::map<std::string, double> values;
  for (std::size_t i = 0; i < counted.size(); ++i) {
    const std::string key(health::kQuotientKeys.at(i));
    if (const auto& fraction = counted.at(i))
      values.insert({{key + "_sum", fraction->of}, {key + "_count", fraction->per}});
  }
  if (rank == nullptr) return values;
  for (const auto& [name, signal] : rank->signals()) {
    const std::optional<double> value = name == health::kRunning ? health::RunningOf(rank->signals()) : signal.value;
    const bool is_stale = rank->verdict.has_stale_load && (name == health::kRunning || name == health::kQueued);
    if (value) values[name] = is_stale ? 0 : *value;
  }
  return values;
}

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
  GaugeFamily& findings = Gauges(registry, Own("findings"), "Findings present, by code.");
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
  prometheus::Family<Counter>& server_requests = prometheus::BuildCounter()
                                                     .Name(Own("server_requests_total"))
                                                     .Help("Requests sent to the server, by kind and outcome.")
                                                     .Register(registry);
  prometheus::Histogram& scrape_duration =
      prometheus::BuildHistogram()
          .Name(Own("scrape_duration_seconds"))
          .Help("Time to refresh, merge and encode a view.")
          .Register(registry)
          .Add({}, prometheus::Histogram::BucketBoundaries{0.0001, 0.001, 0.01, 0.1, 1, 10});
  ProcessMetrics process{registry};

  std::map<std::string_view, Gauge*> findings_by_code;
  std::map<std::string, SmallTable, std::less<>> tables;  ///< By name.
  std::vector<Table> of_reading;
};

Telemetry::Telemetry() : metrics_(std::make_unique<OwnMetrics>()) {
  metrics_->build_info.Add({{"version", std::string(Version())}}).Set(1);
  for (const findings::FindingKind& kind : findings::kKinds) {
    metrics_->findings_by_code[kind.name] = &metrics_->findings.Add({{"code", std::string(kind.name)}});
  }
  RecordReload(true);
}

Telemetry::~Telemetry() = default;

void Telemetry::RecordReading(const service::Reading& reading, const timeline::History& history) {
  OwnMetrics& metrics = *metrics_;
  const service::ShardCounts counts = reading.ServedCounts();
  metrics.of_reading.clear();
  const auto make = [&](const std::string& name, const char* help, const auto& fill) {
    SmallTable& table = metrics.tables[name];
    fill(table);
    metrics.of_reading.push_back(table.Finish({Own(name), Type::kGauge, help}));
  };
  const auto by_rank = [&](const std::string& name, const char* help, const auto& add) {
    make(name, help, [&](SmallTable& table) {
      for (const auto& [rank, health] : reading.health) add(table, LabelsOfRank(reading, rank), health);
    });
  };
  const auto by_state = [&](const std::string& name, const char* help, const Tally& tally) {
    make(name, help, [&](SmallTable& table) {
      for (const Liveness state : {Liveness::kAlive, Liveness::kUnknown, Liveness::kDead})
        table.Add({{"state", ToString(state)}}, static_cast<double>(tally[state]));
    });
  };
  using health::RankHealth;
  by_rank("rank_up", "1 if the rank is up, 0 if it is down or missing.",
          [](SmallTable& table, const Labels& own, const RankHealth& rank) { table.Add(own, rank.is_up() ? 1 : 0); });
  by_rank("rank_health", "1 for the health that the rank has, and 0 for the others.",
          [](SmallTable& table, const Labels& own, const RankHealth& rank) {
            for (const health::Health one : health::kEveryHealth)
              table.Add(WithLabel(own, "health", ToString(one)), one == rank.verdict.health ? 1 : 0);
          });
  by_rank("rank_last_progress_timestamp_seconds", "When the rank was last seen to make progress.",
          [](SmallTable& table, const Labels& own, const RankHealth& rank) {
            if (rank.last_progress) table.Add(own, *rank.last_progress);
          });
  make("rank_signal", "Each signal that has a value, for a rank that is up.", [&](SmallTable& table) {
    const auto add = [&](RankId rank, const RankHealth* health) {
      const Labels own = LabelsOfRank(reading, rank);
      for (const auto& [name, value] : SignalsToExport(health, history.CountedOf(rank)))
        table.Add(WithLabel(own, "signal", name), value);
    };
    for (const auto& [rank, health] : reading.health) {
      if (health.is_up()) add(rank, &health);
    }
    if (reading.refreshed.ranks_from_label && !reading.health.contains(std::nullopt)) add(std::nullopt, nullptr);
  });
  make("labels_info", "Always 1, with the labels that the configuration adds to the server's series.",
       [&](SmallTable& table) { table.Add(reading.config->labels, 1); });
  make("server_start_timestamp_seconds", "When the server's command started.", [&](SmallTable& table) {
    if (reading.sightings && reading.sightings->started) table.Add({}, *reading.sightings->started);
  });
  by_state("shards", "Shard files, by the state of their writer.", counts.shards);
  by_state("writers", "Writers that have shards, by state.", counts.writers);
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

void Telemetry::RecordServerRequest(const std::string& kind, const std::string& outcome) {
  metrics_->server_requests.Add({{"kind", kind}, {"outcome", outcome}}).Increment();
}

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
  std::vector<Table> own = metrics_->of_reading;
  for (const prometheus::MetricFamily& family : metrics_->registry.Collect()) {
    if (with_process || !family.name.starts_with("process_"))
      own.push_back(TableOf(family, metrics_->tables[family.name]));
  }
  std::vector<Table> rivals;
  std::ranges::copy_if(tables, std::back_inserter(rivals), [](const Table& table) {
    return table.layout->name.starts_with("process") || table.layout->name.starts_with("multiproc");
  });
  std::vector all(tables.begin(), tables.end());
  std::ranges::copy_if(own, std::back_inserter(all), [&](const Table& table) {
    const auto collides = [&](const Table& rival) { return Collide(*rival.layout, *table.layout); };
    return !table.values.empty() && std::ranges::none_of(rivals, collides);
  });
  return all;
}

}  // namespace multiproc::endpoints
