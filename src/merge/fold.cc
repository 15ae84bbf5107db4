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
  timestamp = TimeOf(timestamp);
  if (fold_ == Fold::kSum) {
    sum_.Add(value);
  } else if (empty_ || timestamp > timestamp_ ||
             (timestamp == timestamp_ && Beats(value, value_, fold_ == Fold::kMin))) {
    value_ = value;
    timestamp_ = timestamp;
  }
  empty_ = false;
}

void Folding::Add(const Folding& other) {
  if (fold_ != Fold::kSum) Add(other.value_, other.timestamp_);
  sum_.Add(other.sum_);
  empty_ = false;
}

Role Folding::RoleOf(double value, double timestamp) const {
  if (fold_ == Fold::kSum) return Role::kCounted;
  if (TimeOf(timestamp) < timestamp_) return TimeOf(timestamp) == 0 ? Role::kNeverSet : Role::kOvertaken;
  if (fold_ == Fold::kMostRecent) return value == value_ || std::isnan(value_) ? Role::kCounted : Role::kTied;
  return std::isnan(value) && !std::isnan(value_) ? Role::kNotANumber : Role::kCounted;
}

}  // namespace multiproc::merge
