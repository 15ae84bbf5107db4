#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/metric.h"
#include "multiproc/base/table.h"
#include "multiproc/query/expression.h"

namespace multiproc::report {

/// Says which labels a matcher need not find.
using Excuse = std::function<bool(std::string_view label)>;

/// Prometheus adds such a label to all that it scrapes, so a series that is copied from there has it.
inline bool IsOfTarget(std::string_view label) { return label == "job" || label == "instance"; }

/// A selector as someone types it to have it explained: `name{label="value", other=~"regex"}`. Any line of a
/// scrape will do too, and a PromQL expression stands for its first selector.
class Query {
 public:
  static Result<Query> Parse(std::string_view text);

  const std::string& name() const { return *name_; }
  Parts PartsOf(std::string_view exposed_name, Type type) const { return names_.PartsOf(exposed_name, type); }
  const std::vector<query::Matcher>& matchers() const { return matchers_; }
  /// With no braces, to go with another name.
  std::string MatchersText() const;
  bool Mentions(std::string_view label) const;
  /// Whether each matcher fits, but for those of an absent label that is excused or is of the target.
  bool Matches(const Labels& labels, const Excuse& is_excused = {}) const;
  bool Fits(const query::Matcher& matcher, const Labels& labels) const {
    return time_left_.count() >= 0 && matcher.Match(labels, &time_left_);
  }
  /// An error once its patterns have been too slow. From then on nothing matches, and earlier answers are no use.
  Status status() const;

 private:
  explicit Query(std::string name)
      : name_(std::make_shared<const std::string>(std::move(name))), names_({name_.get(), 1}) {}

  std::shared_ptr<const std::string> name_;  ///< It stays where `names_` points.
  NameSet names_;
  std::vector<query::Matcher> matchers_;
  mutable Clock::duration time_left_ = std::chrono::milliseconds(50);
};

/// Which series of one family a query asks about.
class Selection {
 public:
  /// Nothing if the query names neither the family nor one of its samples.
  static std::optional<Selection> Of(const Query& query, const TableLayout& table, std::size_t limit);

  /// `added` are labels that a view would add to the row.
  bool Wants(const TableLayout& table, const Row& row, std::uint32_t offset, const Labels& added,
             const Excuse& is_excused = {}) const;
  std::size_t limit() const { return limit_; }

 private:
  Selection(const Query& query, Parts parts, std::size_t limit) : query_(&query), parts_(parts), limit_(limit) {}

  const Query* query_;
  Parts parts_;
  std::size_t limit_;
};

}  // namespace multiproc::report
