#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/result.h"
#include "multiproc/model/labels.h"

namespace re2 {
class RE2;
}

namespace multiproc::report {

/// A series selector as in PromQL: `name{label="value", other=~"regex"}`.
class Query {
 public:
  static Result<Query> Parse(std::string_view text);

  const std::string& name() const { return name_; }
  bool Mentions(std::string_view label) const;
  /// A label that is absent counts as empty, unless it is `lenient`: then it matches.
  bool Matches(const Labels& labels, std::string_view lenient = {}) const;

 private:
  struct Matcher {
    std::string label;
    bool negated = false;
    std::string value;
    std::shared_ptr<const re2::RE2> pattern;
  };

  static Result<Matcher> TakeMatcher(std::string_view& text);

  std::string name_;
  std::vector<Matcher> matchers_;
};

}  // namespace multiproc::report
