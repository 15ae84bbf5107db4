#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/labels.h"
#include "multiproc/merge/role.h"
#include "multiproc/merge/rules.h"

namespace multiproc::merge {

/// One of the things whose gauges are being combined: a rank, or an engine among several in a directory.
class Contributor {
 public:
  virtual ~Contributor() = default;
  /// Over all label sets: a gauge's value, or what living writers hold of a total. 0 if there is none.
  /// `metric` may name a family or one of its samples.
  virtual double Weight(const std::string& metric) const = 0;
  /// A gauge's value for one label set, or kAbsent.
  virtual double Value(const std::string& metric, const Labels& identity) const = 0;
};

/// What a contributor has for the series being combined. In a list, one contributor's shares are neighbours.
struct Share {
  const Contributor* contributor = nullptr;
  const Labels* identity = nullptr;
  double value = 0;
};

struct Weights {
  std::string metric;          ///< The one that gave them; empty for a plain mean.
  std::vector<double> values;  ///< One for each share.
};

Weights Weigh(const Across& across, const std::string& gauge, std::span<const Share> shares);

/// kAbsent without shares. `per_rank` takes the first. If `roles` has a place for each share, those of the shares that
/// do not count are set.
double Combine(const Across& across, const std::string& gauge, std::span<const Share> shares,
               std::span<Role> roles = {});

}  // namespace multiproc::merge
