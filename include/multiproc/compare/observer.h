#pragma once

#include <list>

#include "multiproc/compare/verdict.h"
#include "multiproc/service/service.h"

namespace multiproc::compare {

/// Gathers evidence from one view of a service.
class Observer {
 public:
  /// `service` must have been refreshed. Every merge is of the directories that it has now.
  Observer(service::Service& service, const merge::Selector& selector);

  /// Reads the shards once more.
  Status Look();
  /// Also brings up to date the parts that `Look` leaves.
  const Evidence& TakeStock();

 private:
  struct Variant {
    Variant(config::Config config, History& into) : service(std::move(config)), history(into) {}

    service::Service service;
    History& history;
  };

  Status Look(service::Service& service, History& history);

  service::Service& service_;
  merge::Selector selector_;
  Evidence evidence_;
  std::list<Variant> variants_;
};

}  // namespace multiproc::compare
