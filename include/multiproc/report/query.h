#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"
#include "multiproc/model/labels.h"
#include "multiproc/model/name_set.h"

namespace re2 {
class RE2;
}

namespace multiproc::report {

/// A series selector as in PromQL: `name{label="value", other=~"regex"}`.
class Query {
 public:
  static Result<Query> Parse(std::string_view text);

  const std::string& name() const { return *name_; }
  Parts PartsOf(std::string_view exposed_name, Type type) const { return names_.PartsOf(exposed_name, type); }
  bool Mentions(std::string_view label) const;
  /// A label that is absent counts as empty, unless it is `lenient`: then it matches.
  bool Matches(const Labels& labels, std::string_view lenient = {}) const;
  /// An error once its patterns have been too slow. From then on nothing matches, and earlier answers are no use.
  Status status() const;

 private:
  struct Matcher {
    std::string label;
    bool negated = false;
    bool is_pattern = false;
    std::string value;
    std::shared_ptr<const re2::RE2> pattern;
  };

  explicit Query(std::string name)
      : name_(std::make_shared<const std::string>(std::move(name))), names_({name_.get(), 1}) {}

  static Result<Matcher> TakeMatcher(std::string_view& text);
  Status Compile();
  bool MatchesPattern(const re2::RE2& pattern, std::string_view value) const;

  std::shared_ptr<const std::string> name_;  ///< It stays where `names_` points.
  NameSet names_;
  std::vector<Matcher> matchers_;
  mutable Clock::duration time_left_ = std::chrono::milliseconds(50);
};

}  // namespace multiproc::report
