#include "multiproc/report/json.h"

#include <boost/json/serialize.hpp>

#include "multiproc/base/table.h"
#include "multiproc/base/text.h"
#include "multiproc/exposition/number.h"

namespace multiproc::report {

json::value Text(std::string_view text) { return json::string(ValidUtf8(text)); }

json::value OptionalText(std::string_view text) { return text.empty() ? json::value() : Text(text); }

json::value Sample(double value) { return IsAbsent(value) ? json::value() : Text(exposition::FormatValue(value)); }

json::value ToJson(RankId rank) { return rank ? json::value(*rank) : json::value(); }

json::value ToJson(const findings::Finding& finding) {
  return json::object{{"code", finding.kind().name},
                      {"severity", finding.is_error() ? "error" : "warning"},
                      {"subject", Text(finding.subject)},
                      {"seen", Text(finding.seen)},
                      {"effect", finding.kind().effect},
                      {"remedy", Text(finding.remedy())},
                      {"metric", OptionalText(finding.metric)},
                      {"rank", ToJson(finding.rank)}};
}

std::string Serialize(const json::value& value) { return Printable(json::serialize(value)) + '\n'; }

}  // namespace multiproc::report
