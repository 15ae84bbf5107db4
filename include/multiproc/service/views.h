#pragma once

#include <map>
#include <vector>

#include "multiproc/host/usage.h"
#include "multiproc/merge/view.h"
#include "multiproc/query/named_view.h"
#include "multiproc/service/service.h"

namespace multiproc::service {

/// The application's `process_*` metrics in one view. For one thread at a time.
class UsageTables {
 public:
  /// `tables` with those whose names they leave free, in order of name. It lasts until the next call.
  Tables AddTo(Tables tables, const std::shared_ptr<const host::UsageByRank>& usage, const merge::Selector& selector,
               const std::string& rank_label, const Labels& constants);
  static bool Has(std::string_view name);

 private:
  void Build(const merge::Selector& selector);

  std::tuple<std::shared_ptr<const host::UsageByRank>, std::string, Labels> input_;
  std::map<std::string_view, SmallTable> kept_;
  std::vector<Table> own_;
  std::vector<Table> all_;
};

merge::Selector SelectorOf(config::DefaultView view);

/// Turns readings into views, and keeps their plans from one reading to the next. What it returns lasts
/// until it is given another reading. For one thread at a time. Once it has thrown `std::bad_alloc`, it must be
/// destroyed.
class Views {
 public:
  /// The reading must have succeeded with all families, and cover the view's ranks.
  Tables Merge(const Reading& reading, const merge::Selector& selector);
  /// The same, with any `process_*` metrics of the application. It fails for a single rank that is down or missing, and
  /// with `kNotFound` for one unheard of.
  Result<Tables> Scrape(const Reading& reading, const merge::Selector& selector);
  /// Those `process_*` metrics alone. They last until the next call of either.
  Tables Usage(const Reading& reading, const merge::Selector& selector);

  /// A named view of the service, or of the rank that a single `selector` names. Unless it has `when_down`, it fails as
  /// the reading or `Scrape` does, and if no rank that it covers is serving.
  Result<Tables> ScrapeNamed(const Reading& reading, const std::string& name, const merge::Selector& selector);

  /// The view's families and exclusions. They have values only if this reading has been merged.
  const merge::View& Plan(const Reading& reading, const merge::Selector& selector);

 private:
  Result<Tables> EvaluateNamed(const Reading& reading, const std::string& name, const merge::Selector& selector);
  static merge::ViewOptions OptionsOf(const Reading& reading, Labels constants);
  // The views outlast a new configuration, and with them the totals last served.
  merge::View& ViewOf(const merge::Selector& selector) { return views_.try_emplace(selector, selector).first->second; }

  std::map<merge::Selector, merge::View> views_;
  std::map<merge::Selector, merge::View> of_named_metrics_;
  merge::View of_working_ranks_{{merge::Selector::Kind::kCombined}};
  merge::View of_loaded_ranks_{{merge::Selector::Kind::kCombined}};
  std::map<std::pair<std::string, merge::Selector>, query::ViewEvaluator> evaluators_;
  query::ViewEvaluator when_down_;
  std::map<merge::Selector, UsageTables> usage_;
  std::map<merge::Selector, UsageTables> usage_of_named_;
};

}  // namespace multiproc::service
