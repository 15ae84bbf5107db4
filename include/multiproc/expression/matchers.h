#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"
#include "multiproc/model/labels.h"

namespace re2 {
class RE2;
}

namespace multiproc::expression {

/// What stands between a selector's braces: `label="value", other=~"regex"`. It never changes, so threads can share it.
class Matchers {
 public:
  enum class Syntax {
    kPromQL,
    kAsTyped,  ///< A value may lack its quotes, which a shell often eats, and an unknown escape stays as it is.
  };

  static Result<Matchers> Parse(std::string_view text, Syntax syntax);

  bool Mentions(std::string_view label) const;
  /// A label that is absent counts as empty, unless it is `lenient`: then it matches. Patterns that are slower than
  /// usual take from `time_left`, and quick ones add to it.
  bool Match(const Labels& labels, std::string_view lenient = {}, Clock::duration* time_left = nullptr) const;

 private:
  struct Matcher {
    std::string label;
    bool negated = false;
    bool is_pattern = false;
    std::string value;
    std::shared_ptr<const re2::RE2> pattern;
  };

  static Result<Matcher> TakeMatcher(std::string_view& text, Syntax syntax);
  Status Compile();

  std::vector<Matcher> matchers_;
};

/// Removes a string from `text`, which must start with its quote: `"`, `'` or a backtick.
Result<std::string> TakeQuoted(std::string_view& text, Matchers::Syntax syntax);
inline bool IsQuote(char c) { return c == '"' || c == '\'' || c == '`'; }

}  // namespace multiproc::expression
