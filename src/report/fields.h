#pragma once

#include <string>
#include <string_view>

#include "multiproc/report/terminal.h"

/// Reads reports for a terminal. Each throws if the report is not as it expects.
namespace multiproc::report {

std::string Field(const json::value& object, std::string_view key, std::string_view if_null = "");
std::size_t Count(const json::value& object, std::string_view key);
std::optional<double> NumberIn(const json::value& object, std::string_view key);
const json::array& List(const json::value& object, std::string_view key);
/// Whether a list of ranks has only the root, as for a service without ranks.
bool IsRootAlone(const json::array& ranks);
Spans Headings(std::initializer_list<const char*> names);
/// Of a tone or a severity.
Style StyleOf(std::string_view tone);

/// In the local time zone.
std::string DateAndTime(double unix_seconds);
/// The same, without the date if it is today's.
std::string TimeOfDay(double unix_seconds);
/// Such as "rank 1 stalled for 2m28s". `unended` follows one that has no end.
Span TellIncident(const json::value& incident, std::string_view unended);

/// One of the figures in `/api/history`.
struct Dial {
  enum class Unit : std::uint8_t { kCount, kShare, kSeconds, kBytes };

  const char* key;
  const char* heading;
  const char* title;
  Unit unit = Unit::kCount;

  /// "-" if it has no value. `figures` are those of one moment.
  std::string Show(const json::value& figures) const;
  /// Its highest value, or that which fills its chart.
  double TopOf(const json::value& columns) const;
  /// One character for each of `width` stretches of the last `seconds`.
  std::string Chart(const json::value& columns, double seconds, double top, std::size_t width, bool is_ascii) const;
};

/// Those of an engine, or else of an application, that have a value somewhere in a history.
std::vector<Dial> DialsIn(const json::value& history);
/// How far back it goes, in whole minutes.
double SpanOf(const json::value& history);

}  // namespace multiproc::report
