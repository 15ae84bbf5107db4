#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/query/expression.h"

namespace multiproc::query {

// A few metrics that are computed from the others, for a reader that wants no more. docs/rules.md describes them.

/// Where a label's value comes from.
struct LabelSource {
  enum class LabelOrigin : std::uint8_t { kConstant, kLabelOf, kValueOf };

  LabelOrigin kind = LabelOrigin::kConstant;
  std::string text;  ///< The constant, or what stands in if the expression gives nothing.
  Expression expression;
  bool service_only = false;
};

using LabelSources = std::map<std::string, LabelSource>;

struct Output {
  Expression expression;
  Type type = Type::kGauge;
  Expression count;  ///< Of a histogram, which has no finite bucket. `expression` is then its sum.
  std::string help;
  std::optional<double> fallback;  ///< For when the expression gives no finite value.
  LabelSources labels;
};

struct ViewDefinition {
  std::map<std::string, Output> metrics;
  LabelSources labels;
  std::map<std::string, double> when_down;  ///< What is served in place of a refusal. For a histogram it is the mean.

  /// Each name that its expressions may ask for.
  std::vector<std::string_view> Families() const;
  /// As `Expression::Reads`, for any of its expressions.
  bool Reads(std::string_view family, Type type) const;
  std::vector<const Expression*> Expressions() const;
};

using ViewDefinitions = std::map<std::string, ViewDefinition, std::less<>>;

/// Computes one view again and again, and keeps each layout for as long as its labels stay. For one thread at a time.
class ViewEvaluator {
 public:
  struct ViewInput {
    FamilyLookup source;
    const Labels& constants;     ///< The configuration's. They override a label's default, and nothing else.
    bool is_service = true;      ///< As opposed to one of several ranks.
    FamilyLookup load = source;  ///< For the metrics that have a default: without the gauges that are stale.
  };

  /// The tables are in order of name, and last until the next call. Fails if a label could have several values.
  Result<Tables> Evaluate(const ViewDefinition& definition, const ViewInput& input);
  /// The same for its `when_down`, with the labels that need no metric.
  Result<Tables> EvaluateDown(const ViewDefinition& definition, const Labels& constants);

 private:
  std::map<std::string, SmallTable> kept_;
  std::vector<Table> tables_;
};

}  // namespace multiproc::query
