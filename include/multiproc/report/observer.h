#pragma once

#include <list>

#include "multiproc/findings/diagnosis.h"
#include "multiproc/report/verdict.h"

namespace multiproc::report {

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

}  // namespace multiproc::report
