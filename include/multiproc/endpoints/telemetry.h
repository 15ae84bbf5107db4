#pragma once

#include <memory>
#include <vector>

#include "multiproc/base/table.h"
#include "multiproc/findings/diagnosis.h"
#include "multiproc/timeline/history.h"

namespace multiproc::endpoints {

/// The exporter's own metrics, kept with prometheus-cpp. `RecordScrape` and `RecordServerRequest` are safe from any
/// thread, and the rest is for one.
class Telemetry {
 public:
  Telemetry();
  ~Telemetry();
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;

  /// The reading must cover all ranks.
  void RecordReading(const service::Reading& reading, const timeline::History& history);
  void RecordDiagnosis(const findings::Diagnosis& diagnosis);
  void RecordScrape(double seconds);
  void RecordServerRequest(const std::string& kind, const std::string& outcome);
  void RecordReload(bool successful);
  void RecordCompaction(std::size_t shards, bool successful);

  /// `tables`, which are in order of name, followed by each of ours whose names they leave free.
  std::vector<Table> AppendTo(Tables tables, bool with_process = true);

 private:
  struct OwnMetrics;
  std::unique_ptr<OwnMetrics> metrics_;
};

}  // namespace multiproc::endpoints
