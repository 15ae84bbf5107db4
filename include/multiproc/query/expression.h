#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "multiproc/base/clock.h"
#include "multiproc/base/labels.h"
#include "multiproc/base/result.h"
#include "multiproc/base/table.h"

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

  /// An absent label counts as empty. A pattern that is slower than usual takes from `time_left`, and a quick one adds
  /// to it.
  bool Match(const Labels& labels, Clock::duration* time_left = nullptr) const;
  std::optional<std::string_view> ValueIn(const Labels& labels) const;
  bool MatchValue(std::string_view actual, Clock::duration* time_left = nullptr) const;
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
  bool Match(const Labels& labels) const;
  const std::vector<Matcher>& all() const { return matchers_; }

 private:
  static Result<Matcher> TakeMatcher(std::string_view& text, Quoting syntax);
  Status Compile();

  std::vector<Matcher> matchers_;
};

/// Removes a string from `text`, which must start with its quote: `"`, `'` or a backtick.
Result<std::string> TakeQuoted(std::string_view& text, Matchers::Quoting syntax);
inline bool IsQuote(char c) { return c == '"' || c == '\'' || c == '`'; }

// A small part of PromQL: selectors, numbers, `+ - * / >`, `or`, `sum`, `avg`, `topk`, `timestamp` and `vector`.
// docs/rules.md describes it.

/// As Prometheus would store it: no label is empty, and every label's name is plain. It has no name of its own.
struct Series {
  Labels labels;
  double value = 0;
};

/// In order of labels, with none twice. Most have one series.
using Vector = boost::container::small_vector<Series, 1>;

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

  Expression() = default;
  explicit Expression(double constant) : steps_{Number{constant}} {}
  static Result<Expression> Parse(std::string_view text);

  /// A number gives one series with no labels.
  Vector Evaluate(const FamilyLookup& source) const;
  /// Each name that `Evaluate` may ask its source for.
  std::vector<std::string_view> Families() const;
  /// Whether it would take values from that family: `a_count` reads a histogram `a`, but not a gauge `a`.
  bool Reads(std::string_view family, Type type) const;
  bool ReadsTimes() const;
  /// As it was written. Empty if it was not parsed.
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::vector<Step> steps_;
};

}  // namespace multiproc::query
