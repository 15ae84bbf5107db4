#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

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
json::value OptionalNumber(std::optional<double> number);
json::value ToJson(RankId rank);
json::array ToJson(const std::set<RankId>& ranks);
/// Throws if it is neither null nor a number.
RankId RankIn(const json::value& value);
/// Empty for null. Throws if it is no string either.
std::string TextIn(const json::value& value);
json::value ToJson(const findings::Finding& finding);

/// With characters that a terminal would act on escaped.
std::string Serialize(const json::value& value);

std::string Capitalised(std::string text);
/// Such as "a, b, c, d and 3 more".
std::string NameSome(std::vector<std::string> names);
/// "rank 1", "ranks 0, 1" or "the service".
std::string NameRanks(const std::set<RankId>& ranks);

/// Whether a finding of this code says what a rank's health already does.
bool IsOfHealth(std::string_view code);
/// "good", "warning" or "error".
std::string_view ToneOf(const health::Verdict& verdict);
/// A `text` that names what is wrong, and its `tone`. That is good only if every rank is known to be well.
json::object Headline(const findings::Diagnosis& diagnosis);
json::object DescribeHealth(RankId rank, const health::RankHealth& health);

/// The root, its ranks, findings, largest families, layout and rules. Only `findings_per_code` findings
/// of each code are listed, and only those of the rank in `findings_of`; the rest are counted.
json::object StatusReport(const findings::Diagnosis& diagnosis, service::Views& views, std::size_t findings_per_code,
                          const store::Scope& findings_of = {});

/// The route that serves one rank alone.
std::string RankRoute(RankId rank);

/// The exporter's own metrics, as of a reading of all ranks. Only the daemon has any.
using OwnTables = std::function<std::vector<Table>(const service::Reading&)>;

/// Every family that the shards have, served or not, and those that are computed, in order of name. The reading must
/// have succeeded.
json::value FamilyList(service::Service& service, const service::Reading& reading, service::Views& views,
                       const OwnTables& own = {});

/// How the series that `query` selects come about: from shards, through rules, to each view. The
/// `limit` largest series are shown for each rank and view. It takes a reading of its own, and fails if that does, or
/// with `kTooLarge` if the query is too slow.
Result<json::value> Explanation(service::Service& service, service::Views& views, const Query& query, std::size_t limit,
                                const OwnTables& own = {});

/// How many series agree, and each that does not, by cause.
json::value ComparisonReport(const Comparison& comparison);

}  // namespace multiproc::report
