#pragma once

#include <cmath>

namespace multiproc {

/// A sum that carries its rounding error along (Knuth's two-sum), for about 106 bits of precision.
/// The order of the terms then has no bearing on the result, so a total does not dip when a writer
/// dies or the exporter restarts.
class ExactSum {
 public:
  void Add(double term) {
    const double sum = high_ + term;
    const double taken = sum - high_;
    low_ += (high_ - (sum - taken)) + (term - taken);
    high_ = sum;
  }

  void Add(const ExactSum& terms) {
    Add(terms.high_);
    low_ += terms.low_;
  }

  double Value() const { return std::isfinite(high_) ? high_ + low_ : high_; }

  /// The smallest double that is not below the sum.
  double Ceiling() const {
    const double nearest = Value();
    return (high_ - nearest) + low_ > 0 ? std::nextafter(nearest, INFINITY) : nearest;
  }

 private:
  double high_ = 0;
  double low_ = 0;
};

}  // namespace multiproc
