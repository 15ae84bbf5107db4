#include "multiproc/merge/fold.h"

#include <cmath>
#include <compare>

namespace multiproc::merge {
namespace {

/// A NaN never beats a number, and -0 is below 0.
bool Beats(double challenger, double holder, bool by_min) {
  if (std::isnan(challenger) || std::isnan(holder)) return !std::isnan(challenger);
  if (challenger == holder) return std::signbit(challenger) == by_min;
  return (challenger < holder) == by_min;
}

}  // namespace

void Folding::Add(double value, double timestamp) {
  if (std::isnan(value)) value = NAN;  // No bit pattern on disk may pass for kAbsent.
  if (fold_ != shard::Fold::kMostRecent || !(timestamp > 0)) timestamp = 0;
  if (fold_ == shard::Fold::kSum) {
    sum_.Add(value);
  } else if (empty_ || timestamp > timestamp_ ||
             (timestamp == timestamp_ && Beats(value, value_, fold_ == shard::Fold::kMin))) {
    value_ = value;
    timestamp_ = timestamp;
  }
  empty_ = false;
}

}  // namespace multiproc::merge
