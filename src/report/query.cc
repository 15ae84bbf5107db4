#include "multiproc/report/query.h"

#include <re2/re2.h>

#include <algorithm>

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

/// In quotes, or bare up to the next comma, since a shell often eats the quotes.
Result<std::string> TakeValue(std::string_view& text) {
  text = Trim(text);
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    const std::string_view bare = text.substr(0, text.find(','));
    text.remove_prefix(bare.size());
    return std::string(Trim(bare));
  }
  std::string value;
  for (std::size_t i = 1; i < text.size(); ++i) {
    if (text[i] == text.front()) {
      text = Trim(text.substr(i + 1));
      return value;
    }
    const bool escape = text[i] == '\\' && i + 1 < text.size() &&
                        std::string_view("\\\"'n").find(text[i + 1]) != std::string_view::npos;
    if (escape) ++i;
    value += escape && text[i] == 'n' ? '\n' : text[i];
  }
  return Error{"a quote is not closed"};
}

}  // namespace

Result<Query::Matcher> Query::TakeMatcher(std::string_view& text) {
  const std::size_t at = std::min(text.find_first_of("=!,"), text.size());
  Matcher matcher{.label = std::string(Trim(text.substr(0, at))), .negated = text.substr(at).starts_with('!')};
  text.remove_prefix(at);
  const bool is_pattern = text.starts_with("=~") || text.starts_with("!~");
  if (matcher.label.empty() || !(is_pattern || text.starts_with('=') || text.starts_with("!="))) {
    return Error{"expected a label, then =, !=, =~ or !~, then a value"};
  }
  text.remove_prefix(is_pattern || matcher.negated ? 2 : 1);
  auto value = TakeValue(text);
  if (!value) return value.error();
  matcher.value = std::move(*value);
  matcher.is_pattern = is_pattern;
  if (!text.empty() && !text.starts_with(',')) return Error{"expected a comma after a value"};
  text = Trim(text.substr(text.empty() ? 0 : 1));
  return matcher;
}

Status Query::Compile() {
  constexpr std::size_t kMostMatchers = 32;
  constexpr std::size_t kMostPatternBytes = 2048;
  constexpr int kMostInstructions = 2000;
  if (matchers_.size() > kMostMatchers) return Error{fmt::format("it has more than {} matchers", kMostMatchers)};
  re2::RE2::Options options(re2::RE2::Quiet);
  options.set_max_mem(256 << 10);
  std::size_t bytes = 0;
  int instructions = 0;
  for (Matcher& matcher : matchers_) {
    if (!matcher.is_pattern) continue;
    bytes += matcher.value.size();
    if (bytes > kMostPatternBytes) return Error{"its patterns are longer than " + HumanBytes(kMostPatternBytes)};
    matcher.pattern = std::make_shared<re2::RE2>(matcher.value, options);
    if (!matcher.pattern->ok()) return Error{matcher.pattern->error()};
    instructions += matcher.pattern->ProgramSize();
    if (instructions > kMostInstructions) return Error{"its patterns are too complex"};
  }
  return {};
}

Result<Query> Query::Parse(std::string_view text) {
  const auto refuse = [&](const std::string& why) { return Error{"bad selector " + Quoted(text) + ": " + why}; };
  const std::size_t brace = std::min(text.find('{'), text.size());
  Query query(ValidUtf8(Trim(text.substr(0, brace))));
  if (query.name().empty()) return refuse("it needs a metric's name");
  std::string_view rest = Trim(text.substr(brace));
  if (rest.empty()) return query;
  if (!rest.ends_with('}')) return refuse("the brace is not closed");
  for (rest = Trim(rest.substr(1, rest.size() - 2)); !rest.empty();) {
    auto matcher = TakeMatcher(rest);
    if (!matcher) return refuse(matcher.error().message);
    query.matchers_.push_back(std::move(*matcher));
  }
  if (const Status compiled = query.Compile(); !compiled) return refuse(compiled.error().message);
  return query;
}

bool Query::Mentions(std::string_view label) const {
  return std::ranges::find(matchers_, label, &Matcher::label) != matchers_.end();
}

// At worst a match takes the product of the two sizes. Each earns far more time than it usually needs.
bool Query::MatchesPattern(const re2::RE2& pattern, std::string_view value) const {
  const auto start = Clock::now();
  const bool matches = re2::RE2::FullMatch({value.data(), value.size()}, pattern);
  time_left_ += std::chrono::nanoseconds(1000 + (10 * value.size())) - (Clock::now() - start);
  return matches;
}

Status Query::status() const {
  if (time_left_.count() >= 0) return {};
  return Error{"the selector's patterns take too long on these series; use simpler ones", Cause::kTooLarge};
}

bool Query::Matches(const Labels& labels, std::string_view lenient) const {
  return time_left_.count() >= 0 && std::ranges::all_of(matchers_, [&](const Matcher& matcher) {
           const auto label = std::ranges::find_if(labels, [&](const Label& candidate) {
             return candidate.name == matcher.label || Underscored(candidate.name, NameKind::kLabel) == matcher.label;
           });
           if (label == labels.end() && matcher.label == lenient) return true;
           const std::string_view value = label == labels.end() ? std::string_view() : label->value;
           return (matcher.pattern ? MatchesPattern(*matcher.pattern, value) : value == matcher.value) !=
                  matcher.negated;
         });
}

}  // namespace multiproc::report
