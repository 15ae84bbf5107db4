#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "multiproc/base/table.h"
#include "multiproc/query/matchers.h"

/// A small part of PromQL: selectors, numbers, `+ - * /`, `or`, `sum`, `avg`, `topk`, `timestamp` and `vector`.
/// docs/health.md describes it.
namespace multiproc::query {

/// As Prometheus would store it: no label is empty, and every label's name is plain. It has no name of its own.
struct Series {
  Labels labels;
  double value = 0;
};

/// In order of labels, with none twice.
using Vector = std::vector<Series>;

/// Gives the family of an exposed name as a scrape would show it, or a table with no layout. Each table is used before
/// the next is asked for.
using FamilyLookup = std::function<Table(std::string_view family)>;

/// It never changes, so threads can share it.
class Expression {
 public:
  /// The steps of a stack machine, so that a long chain needs no recursion.
  struct Select {
    std::string sample;
    Matchers matchers;
    bool times = false;  ///< It gives when each series was set.
  };
  struct Number {
    double value = 0;
  };
  struct Arithmetic {
    char sign = '+';
  };
  struct Or {};
  struct Sum {
    std::vector<std::string> by;
    bool is_mean = false;
  };
  struct Top {
    std::size_t count = 0;
  };
  struct ToVector {};
  using Step = std::variant<Select, Number, Arithmetic, Or, Sum, Top, ToVector>;

  static Result<Expression> Parse(std::string_view text);

  /// A number gives one series with no labels.
  Vector Evaluate(const FamilyLookup& source) const;
  /// Each name that `Evaluate` may ask its source for.
  std::vector<std::string_view> Families() const;
  /// Whether it would take values from that family: `a_count` reads a histogram `a`, but not a gauge `a`.
  bool Reads(std::string_view family, Type type) const;
  bool ReadsTimes() const;

 private:
  std::vector<Step> steps_;
};

}  // namespace multiproc::query
