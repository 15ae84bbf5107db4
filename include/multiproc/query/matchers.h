#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/labels.h"
#include "multiproc/base/result.h"

namespace re2 {
class RE2;
}

namespace multiproc::query {

/// `label="value"`, or one of its three kin.
struct Matcher {
  std::string label;
  bool negated = false;
  bool is_pattern = false;
  std::string value;
  std::shared_ptr<const re2::RE2> pattern;

  /// An absent label counts as empty, except the one named `lenient`, which matches. A pattern that is slower than
  /// usual takes from `time_left`, and a quick one adds to it.
  bool Match(const Labels& labels, std::string_view lenient, Clock::duration* time_left) const;
  std::string Text() const;
};

/// What stands between a selector's braces: `label="value", other=~"regex"`. It never changes, so threads can share it.
class Matchers {
 public:
  enum class Quoting {
    kPromQL,
    kAsTyped,  ///< A value may lack its quotes, which a shell often eats, a name may have some, and an odd escape
               ///< stays.
  };

  static Result<Matchers> Parse(std::string_view text, Quoting syntax);

  bool Mentions(std::string_view label) const;
  /// Whether each `Matcher` does.
  bool Match(const Labels& labels, std::string_view lenient = {}, Clock::duration* time_left = nullptr) const;
  const std::vector<Matcher>& all() const { return matchers_; }

 private:
  static Result<Matcher> TakeMatcher(std::string_view& text, Quoting syntax);
  Status Compile();

  std::vector<Matcher> matchers_;
};

/// Removes a string from `text`, which must start with its quote: `"`, `'` or a backtick.
Result<std::string> TakeQuoted(std::string_view& text, Matchers::Quoting syntax);
inline bool IsQuote(char c) { return c == '"' || c == '\'' || c == '`'; }

}  // namespace multiproc::query
