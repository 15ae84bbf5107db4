#pragma once

#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "multiproc/base/rank.h"
#include "multiproc/findings/finding.h"

/// Reports are JSON first. The terminal and the status page both render that, so all three agree.
namespace multiproc::report {

namespace json = boost::json;

/// File names may hold any bytes; JSON may not.
json::value Text(std::string_view text);
/// Null if empty.
json::value OptionalText(std::string_view text);
/// A sample's value as the exposition spells it, since JSON has no NaN. Null if it is left out.
json::value Sample(double value);
json::value ToJson(RankId rank);
json::value ToJson(const findings::Finding& finding);

/// With characters that a terminal would act on escaped.
std::string Serialize(const json::value& value);

}  // namespace multiproc::report
