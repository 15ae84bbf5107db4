#pragma once

#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "multiproc/base/labels.h"
#include "multiproc/findings/diagnosis.h"
#include "multiproc/report/compare.h"
#include "multiproc/report/query.h"
#include "multiproc/service/views.h"

namespace multiproc::report {

// Reports are JSON first. The terminal and the status page both render that, so all three agree.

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

/// The root, its ranks, findings, largest families, layout and rules. Only `findings_per_code` findings
/// of each code are listed; the rest are counted.
json::value StatusReport(const findings::Diagnosis& diagnosis, service::Views& views, std::size_t findings_per_code);

/// The route that serves one rank alone.
std::string RankRoute(RankId rank);

/// Every family that the shards have, served or not, in order of name. The reading must have succeeded.
json::value FamilyList(const service::Reading& reading, service::Views& views);

/// A family's name, type, help and number of series.
json::object DescribeTable(const TableLayout& table);

/// How the series that `query` selects come about: from shards, through rules, to each view. The
/// `limit` largest series are shown for each rank and view. It takes a reading of its own, and fails if that does, or
/// with `kTooLarge` if the query is too slow.
Result<json::value> Explanation(service::Service& service, service::Views& views, const Query& query,
                                std::size_t limit);

/// How many series agree, and each that does not, by cause.
json::value ComparisonReport(const Comparison& comparison);

}  // namespace multiproc::report
