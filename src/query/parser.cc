#include <algorithm>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "multiproc/query/expression.h"

namespace multiproc::query {
namespace {

constexpr std::size_t kMostBytes = 4096;
constexpr int kMostDepth = 32;
constexpr int kMostSelectors = 32;
/// How much of the text an error repeats.
constexpr std::size_t kShown = 24;

enum class Shape { kNumber, kVector };

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

/// Recursive descent, from the operator that binds least. Each rule appends its steps, and gives the shape of its
/// result. After a failure the text is used up, so that every rule returns.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Result<std::vector<Expression::Step>> Run() {
    Alternatives();
    if (!Rest().empty()) Expected("+, -, *, /, > or \"or\"");
    if (!failure_.empty()) return Error{failure_};
    return std::move(steps_);
  }

 private:
  Shape Alternatives() {
    Shape shape = Comparisons();
    while (TakeWord("or")) {
      Comparisons();
      steps_.emplace_back(Expression::Or{});
      shape = Shape::kVector;
    }
    return shape;
  }

  Shape Comparisons() {
    const Shape shape = Terms();
    while (TakeOneOf(">") != 0) {
      if (shape != Shape::kVector) Fail("> needs series on its left");
      Terms();
      steps_.emplace_back(Expression::Arithmetic{'>'});
    }
    return shape;
  }

  Shape Terms() { return Chain("+-", &Parser::Factors); }
  Shape Factors() { return Chain("*/", &Parser::Signed); }

  Shape Chain(std::string_view signs, Shape (Parser::*operand)()) {
    Shape shape = (this->*operand)();
    while (const char sign = TakeOneOf(signs)) {
      shape = std::max(shape, (this->*operand)());
      steps_.emplace_back(Expression::Arithmetic{sign});
    }
    return shape;
  }

  Shape Signed() {
    bool negative = false;
    while (const char sign = TakeOneOf("+-")) negative = negative != (sign == '-');
    const Shape shape = Operand();
    if (negative) steps_.insert(steps_.end(), {Expression::Number{-1}, Expression::Arithmetic{'*'}});
    return shape;
  }

  Shape Operand() {
    if (Rest().starts_with('(')) return Bracketed();
    if (TakeNumber()) return Shape::kNumber;
    const std::string_view name = TakeName(NameKind::kMetric);
    const std::string word = Lowercase(name);
    if ((word == "sum" || word == "avg") &&
        (Rest().starts_with('(') || Lowercase(NextName(NameKind::kMetric)) == "by")) {
      Sum(word);
    } else if (name == "vector" && Rest().starts_with('(')) {
      if (Bracketed() != Shape::kNumber) Fail("vector() takes a number");
      steps_.emplace_back(Expression::ToVector{});
    } else if (word == "topk" && Rest().starts_with('(')) {
      Top();
    } else if (name == "timestamp" && Rest().starts_with('(')) {
      Timestamp();
    } else if (!name.empty() && word != "or" && Rest().starts_with('(')) {
      Fail(fmt::format("there is no {}(); the only functions are sum(), avg(), topk(), timestamp() and vector()",
                       name.substr(0, kShown)));
    } else if (word == "or") {
      Fail("\"or\" needs something on its left");
    } else {
      Selector(std::string(name));
    }
    return Shape::kVector;
  }

  Shape Bracketed() {
    Take('(');
    return UntilBracket();
  }

  Shape UntilBracket() {
    if (++depth_ > kMostDepth) Fail(fmt::format("its brackets are over {} deep", kMostDepth));
    const Shape shape = failure_.empty() ? Alternatives() : Shape::kVector;
    --depth_;
    Take(')');
    return shape;
  }

  void Sum(const std::string& function) {
    Expression::Sum sum{.is_mean = function == "avg"};
    const bool by_first = TakeWord("by");
    if (by_first) sum.by = LabelList();
    if (Bracketed() != Shape::kVector) Fail(function + "() takes series, and not a number");
    if (!by_first && TakeWord("by")) sum.by = LabelList();
    steps_.emplace_back(std::move(sum));
  }

  void Top() {
    Take('(');
    const std::size_t length = Rest().find_first_not_of("0123456789");
    const std::string_view digits = text_.substr(0, length);
    const auto count = ParseIndex(digits);
    text_.remove_prefix(digits.size());
    if (!count) Fail("topk() takes a whole number first");
    Take(',');
    if (UntilBracket() != Shape::kVector) Fail("topk() takes series, and not a number");
    steps_.emplace_back(Expression::Top{static_cast<std::size_t>(count.value_or(0))});
  }

  void Timestamp() {
    const std::size_t before = steps_.size();
    Bracketed();
    auto* select = steps_.size() == before + 1 ? std::get_if<Expression::Select>(&steps_.back()) : nullptr;
    if (select == nullptr || std::exchange(select->times, true)) Fail("timestamp() takes one selector");
  }

  std::vector<std::string> LabelList() {
    std::vector<std::string> names;
    Take('(');
    while (!NextName(NameKind::kLabel).empty()) {
      names.emplace_back(TakeName(NameKind::kLabel));
      if (names.back() == "__name__") Fail("a sum cannot be by __name__");
      if (TakeOneOf(",") == 0) break;
    }
    Take(')');
    return names;
  }

  void Selector(std::string name) {
    if (++selectors_ > kMostSelectors) Fail(fmt::format("it has more than {} selectors", kMostSelectors));
    const bool has_braces = TakeOneOf("{") != 0;
    if (name.empty() && !has_braces) Expected("a metric's name, a number or (");
    // As in Prometheus 3, a name that is not plain stands in quotes, first in the braces.
    if (name.empty() && !Rest().empty() && IsQuote(text_.front())) {
      name = Unwrap(TakeQuoted(text_, Matchers::Quoting::kPromQL));
      if (!Rest().starts_with('}')) Take(',');
    }
    Matchers matchers = Unwrap(Matchers::Parse(has_braces ? TakeUntilBrace() : "", Matchers::Quoting::kPromQL));
    if (name.empty() || matchers.Mentions("__name__")) Fail("a selector names one metric, before its braces");
    steps_.emplace_back(Expression::Select{std::move(name), std::move(matchers)});
  }

  std::string_view TakeUntilBrace() {
    const std::string_view start = text_;
    while (!text_.empty() && !text_.starts_with('}')) {
      if (IsQuote(text_.front())) {
        Unwrap(TakeQuoted(text_, Matchers::Quoting::kPromQL));
      } else {
        text_.remove_prefix(1);
      }
    }
    if (text_.empty()) {
      Fail("a brace is not closed");
      return {};
    }
    const std::string_view inside = start.substr(0, start.size() - text_.size());
    text_.remove_prefix(1);
    return inside;
  }

  bool TakeNumber() {
    const std::string word = Lowercase(NextName(NameKind::kMetric));
    if (text_.empty() || !(IsDigit(text_.front()) || text_.front() == '.' || word == "inf" || word == "nan"))
      return false;
    double value = 0;
    const auto [end, error] = std::from_chars(text_.begin(), text_.end(), value);
    // Prometheus reads 010 as 8, and takes 5m for a duration.
    const bool octal = text_.size() > 1 && text_[0] == '0' && IsDigit(text_[1]);
    if (error != std::errc() || octal || (end != text_.end() && IsLegacyCharacter(*end, false, NameKind::kMetric))) {
      Expected("a decimal number");
    } else {
      text_.remove_prefix(end - text_.begin());
      steps_.emplace_back(Expression::Number{value});
    }
    return true;
  }

  std::string_view Rest() { return text_ = Trim(text_); }

  std::string_view NextName(NameKind kind) {
    std::size_t length = 0;
    for (Rest(); length < text_.size() && IsLegacyCharacter(text_[length], length == 0, kind);) ++length;
    return text_.substr(0, length);
  }

  std::string_view TakeName(NameKind kind) {
    const std::string_view name = NextName(kind);
    text_.remove_prefix(name.size());
    return name;
  }

  bool TakeWord(std::string_view word) {
    return Lowercase(NextName(NameKind::kMetric)) == word && !TakeName(NameKind::kMetric).empty();
  }

  /// 0 if the next character is none of them.
  char TakeOneOf(std::string_view characters) {
    if (Rest().empty() || characters.find(text_.front()) == std::string_view::npos) return 0;
    return std::exchange(text_, text_.substr(1)).front();
  }

  void Take(char character) {
    if (TakeOneOf({&character, 1}) == 0) Expected({&character, 1});
  }

  template <typename T>
  T Unwrap(Result<T> result) {
    if (result) return std::move(*result);
    Fail(result.error().message);
    return {};
  }

  void Expected(std::string_view what) {
    Fail(fmt::format("expected {} at {}", what, Rest().empty() ? "its end" : Quoted(text_.substr(0, kShown))));
  }

  void Fail(std::string why) {
    if (failure_.empty()) failure_ = std::move(why);
    text_ = {};
  }

  std::string_view text_;
  std::vector<Expression::Step> steps_;
  std::string failure_;
  int depth_ = 0;
  int selectors_ = 0;
};

}  // namespace

Result<Expression> Expression::Parse(std::string_view text) {
  if (text.size() > kMostBytes) return Error{"it is longer than " + HumanBytes(kMostBytes)};
  auto steps = Parser(text).Run();
  if (!steps) return steps.error();
  Expression expression;
  expression.text_ = text;
  expression.steps_ = std::move(*steps);
  return expression;
}

}  // namespace multiproc::query
