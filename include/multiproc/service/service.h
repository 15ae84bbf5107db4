#pragma once

#include "multiproc/config/config.h"
#include "multiproc/findings/survey.h"
#include "multiproc/merge/merger.h"
#include "multiproc/store/store.h"

namespace multiproc::service {

/// The store, the merge and the findings of one service. Every command and route reads through one of
/// these, so they cannot disagree. For one thread; whatever it returns lasts until the next `Refresh`.
class Service {
 public:
  explicit Service(config::Config config) { Configure(std::move(config)); }

  /// Must be followed by a `Refresh`.
  void Configure(config::Config config);

  const Status& Refresh(store::Depth depth, watch::Rank only = std::nullopt);
  /// How the last refresh ended.
  const Status& status() const { return status_; }

  /// Needs a successful refresh of the values.
  const merge::View& Merge(const merge::Selector& selector);
  /// The same, but fails for a single rank that is down or missing, and with ENOENT for one unheard of.
  Result<const merge::View*> Scrape(const merge::Selector& selector);
  /// Needs a refresh of all ranks, successful or not.
  findings::Survey Survey() { return surveyor_.Take(store_, merger_, status_); }

  /// The view that `/metrics` shows.
  merge::Selector DefaultView() const { return SelectorOf(config_.view); }
  static merge::Selector SelectorOf(config::View view);

  const config::Config& config() const { return config_; }
  store::Store& store() { return store_; }
  merge::Merger& merger() { return merger_; }

 private:
  config::Config config_;
  store::Store store_;
  merge::Merger merger_;
  findings::Surveyor surveyor_;
  Status status_;
};

}  // namespace multiproc::service
