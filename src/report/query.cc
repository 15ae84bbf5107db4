#include "multiproc/report/query.h"

#include <algorithm>

#include "multiproc/base/text.h"

namespace multiproc::report {

Result<Query> Query::Parse(std::string_view text) {
  const auto refuse = [&](const std::string& why) { return Error{"bad selector " + Quoted(text) + ": " + why}; };
  const std::size_t brace = std::min(text.find('{'), text.size());
  Query query(ValidUtf8(Trim(text.substr(0, brace))));
  if (query.name().empty()) return refuse("it needs a metric's name");
  const std::string_view rest = Trim(text.substr(brace));
  if (rest.empty()) return query;
  if (!rest.ends_with('}')) return refuse("the brace is not closed");
  auto matchers = expression::Matchers::Parse(rest.substr(1, rest.size() - 2), expression::Matchers::Syntax::kAsTyped);
  if (!matchers) return refuse(matchers.error().message);
  query.matchers_ = std::move(*matchers);
  return query;
}

Status Query::status() const {
  if (time_left_.count() >= 0) return {};
  return Error{"the selector's patterns take too long on these series; use simpler ones", Cause::kTooLarge};
}

}  // namespace multiproc::report
