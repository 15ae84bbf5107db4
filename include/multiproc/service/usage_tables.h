#pragma once

#include <array>
#include <vector>

#include "multiproc/host/usage.h"
#include "multiproc/merge/view.h"

namespace multiproc::service {

/// The application's `process_*` metrics in one view. For one thread at a time.
class UsageTables {
 public:
  /// `tables` with those whose names they leave free, in order of name. It lasts until the next call.
  Tables AddTo(Tables tables, const std::shared_ptr<const host::UsageByRank>& usage, const merge::Selector& selector,
               const std::string& rank_label, const Labels& constants);
  static bool Has(std::string_view name);

 private:
  struct Kept {
    SharedLayout layout;
    std::vector<double> values;
  };
  using Input = std::tuple<std::shared_ptr<const host::UsageByRank>, std::string, Labels>;

  void Build(const merge::Selector& selector);

  Input input_;
  std::array<Kept, 6> kept_;
  std::vector<Table> all_;
};

}  // namespace multiproc::service
