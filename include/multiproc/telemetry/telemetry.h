#pragma once

#include <memory>
#include <span>
#include <vector>

#include "multiproc/findings/survey.h"
#include "multiproc/merge/table.h"

namespace multiproc::telemetry {

/// The exporter's own metrics, kept with prometheus-cpp. For one thread.
class Telemetry {
 public:
  Telemetry();
  ~Telemetry();
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;

  void RecordSurvey(const findings::Survey& survey, const std::string& rank_label);
  void RecordStore(const store::Store& store);
  void RecordScrape(double seconds);
  void RecordReload(bool successful);
  void RecordCompaction(std::size_t shards, bool successful);

  /// `tables`, which are in order of name, followed by each of ours whose names they leave free.
  std::vector<const merge::Table*> AppendTo(std::span<const merge::Table* const> tables);

 private:
  struct Metrics;
  std::unique_ptr<Metrics> metrics_;
};

}  // namespace multiproc::telemetry
