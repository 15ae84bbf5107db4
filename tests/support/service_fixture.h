#pragma once

#include <optional>
#include <set>
#include <string>

#include <gmock/gmock.h>

#include "multiproc/findings/diagnosis.h"
#include "support/metrics_root.h"
#include "support/samples.h"

namespace multiproc::testing {

inline constexpr merge::Selector kCombined{merge::Selector::Kind::kCombined};

/// A service on a root of its own, with a clock that moves only when it is told to.
class ServiceFixture : public ::testing::Test, protected MetricsRoot {
 protected:
  /// `yaml` is a configuration file beside the root. It need not name the root.
  config::Config ConfigOf(const std::string& yaml = "") const {
    const auto config =
        config::Load({.file = Save("../config.yaml", yaml), .root = yaml.starts_with("root:") ? "" : path()});
    if (!config) throw std::runtime_error(config.error().message);
    return *config;
  }
  void Configure(const std::string& yaml) { service_.Configure(ConfigOf(yaml)); }
  void Advance(Clock::duration time) { now_ += time; }

  service::Reading Read() { return service_.Read({.now = now_}); }
  Samples Scrape(const merge::Selector& selector = {}) {
    const service::Reading reading = Read();
    if (!reading.status()) throw std::runtime_error(reading.status().error().message);
    return SamplesOf(views_.Merge(reading, selector));
  }
  findings::Findings Findings() { return findings::Diagnose(service_, views_, {.now = now_}).findings; }
  /// Without `disk_low`, which depends on the machine.
  std::set<std::string_view> FindingCodes() {
    std::set<std::string_view> codes;
    for (const findings::Finding& finding : Findings()) codes.insert(finding.kind().name);
    codes.erase("disk_low");
    return codes;
  }

  service::Service& service() { return service_; }
  service::Views& views() { return views_; }

 private:
  Clock::time_point now_ = Clock::now();
  service::Service service_{ConfigOf()};
  service::Views views_;
};

}  // namespace multiproc::testing
