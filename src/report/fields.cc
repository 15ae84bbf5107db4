#include "fields.h"

#include <algorithm>
#include <cmath>

#include <boost/json/serialize.hpp>
#include <fmt/chrono.h>

#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

std::string LocalTime(double unix_seconds, std::string_view format) {
  return fmt::format(fmt::runtime(format),
                     fmt::localtime(static_cast<std::time_t>(std::clamp(unix_seconds, 0.0, 1e11))));
}

}  // namespace

std::string Field(const json::value& object, std::string_view key, std::string_view if_null) {
  const json::value& value = object.at(key);
  if (value.is_null()) return std::string(if_null);
  return value.is_string() ? std::string(value.get_string()) : json::serialize(value);
}

std::size_t Count(const json::value& object, std::string_view key) { return object.at(key).to_number<std::size_t>(); }

std::optional<double> NumberIn(const json::value& object, std::string_view key) {
  return object.at(key).is_null() ? std::nullopt : std::optional(object.at(key).to_number<double>());
}

const json::array& List(const json::value& object, std::string_view key) { return object.at(key).as_array(); }

bool IsRootAlone(const json::array& ranks) { return ranks.size() == 1 && ranks.front().at("rank").is_null(); }

Spans Headings(std::initializer_list<const char*> names) {
  Spans headings;
  for (const char* name : names) headings.emplace_back(name, Style::kDim);
  return headings;
}

Style StyleOf(std::string_view tone) {
  if (tone == "good") return Style::kGood;
  return tone == "error" ? Style::kBad : Style::kWarning;
}

std::string DateAndTime(double unix_seconds) { return LocalTime(unix_seconds, "{:%Y-%m-%d %H:%M:%S %Z}"); }

std::string TimeOfDay(double unix_seconds) {
  const bool is_today = LocalTime(unix_seconds, "{:%F}") == LocalTime(WallSeconds(), "{:%F}");
  return LocalTime(unix_seconds, is_today ? "{:%H:%M:%S}" : "{:%Y-%m-%d %H:%M:%S}");
}

Span TellIncident(const json::value& incident, std::string_view unended) {
  const std::string kind = Field(incident, "kind");
  const std::optional<double> ended = NumberIn(incident, "ended");
  const char* link = kind == "restart" ? " in" : (kind == "death" ? ", and was down for" : " for");
  const std::chrono::duration<double> length(ended.value_or(0) - NumberIn(incident, "began").value());
  std::string words = Field(incident, "summary");
  if (ended && kind == "death" && List(incident, "ranks").size() > 1) link = ", and were down for";
  words += ended ? fmt::format("{} {}", link, HumanDuration(length)) : fmt::format(", {}", unended);
  return {words, ended ? Style::kBold : StyleOf(kind == "stall" || kind == "death" ? "error" : "warning")};
}

std::string Dial::Show(const json::value& figures) const {
  const std::optional<double> value = NumberIn(figures, key);
  if (!value) return "-";
  if (unit == Unit::kShare) return fmt::format("{:.0f}%", 100 * *value);
  if (unit == Unit::kBytes) return HumanBytes(static_cast<std::uint64_t>(std::clamp(*value, 0.0, 1e18)));
  const auto brief = [](double number) {
    return fmt::format("{:.{}f}", number, std::abs(number) < 9.95 && number != std::round(number) ? 1 : 0);
  };
  if (unit == Unit::kCount) return brief(*value);
  const std::string_view name = key;
  const json::value* is_over =
      figures.as_object().if_contains(std::string(name.substr(0, name.rfind('_'))) + "_is_over");
  if (is_over != nullptr && *is_over == true) return fmt::format("over {:g} s", *value);
  return *value < 0.9995 ? brief(1000 * *value) + "ms" : brief(*value) + "s";
}

double Dial::TopOf(const json::value& columns) const {
  double top = unit == Unit::kShare ? 1 : 0;
  for (const json::value& value : List(columns, key))
    top = std::max(top, value.is_null() ? 0 : value.to_number<double>());
  return top;
}

std::string Dial::Chart(const json::value& columns, double seconds, double top, std::size_t width,
                        bool is_ascii) const {
  // Taller bars would touch the line above.
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆"};
  constexpr std::array kLetters = {"_", ".", "-", "=", "+", "#"};
  const json::array& ages = List(columns, "age");
  const auto place = [&](std::size_t i) {
    const double share = std::clamp(1 - (ages.at(i).to_number<double>() / seconds), 0.0, 1.0);
    return std::min(width - 1, static_cast<std::size_t>(share * static_cast<double>(width)));
  };
  std::vector<std::optional<double>> cells(width);
  for (std::size_t i = 0; i < ages.size() && width > 0; ++i) {
    const json::value& value = List(columns, key).at(i);
    // A value stands until the next look.
    const std::size_t end = std::max(place(i) + 1, i + 1 < ages.size() ? place(i + 1) : 0);
    for (std::size_t cell = place(i); cell < end && !value.is_null(); ++cell)
      cells[cell] = std::max(cells[cell].value_or(0), value.to_number<double>());
  }
  std::string chart;
  for (const std::optional<double>& cell : cells) {
    const double level = top > 0 ? std::ceil(5 * std::min(cell.value_or(0) / top, 1.0)) : 0;
    chart += cell ? (is_ascii ? kLetters : kBars).at(static_cast<std::size_t>(level)) : " ";
  }
  return chart;
}

std::vector<Dial> DialsIn(const json::value& history) {
  using enum Dial::Unit;
  std::vector<Dial> dials = {{"running", "RUN", "Running"},
                             {"queued", "QUEUE", "Queued"},
                             {"tokens_per_second", "TOK/S", "Tokens/s"},
                             {"cache_usage", "CACHE", "Cache", kShare},
                             {"requests_per_second", "REQ/S", "Requests/s"},
                             {"first_token_p50_seconds", "TTFT", "First token", kSeconds},
                             {"first_token_p95_seconds", "P95", "First p95", kSeconds},
                             {"token_seconds", "TOKEN", "Each token", kSeconds},
                             {"acceptance", "ACC", "Accepted", kShare},
                             {"prefix_hit_rate", "HIT", "Prefix hits", kShare}};
  const auto is_blank = [&](const Dial& dial) {
    return std::ranges::all_of(List(history.at("service"), dial.key), &json::value::is_null);
  };
  if (std::ranges::all_of(dials, is_blank))
    dials = {{"cpu_cores", "CPU", "CPU", kShare},
             {"memory_bytes", "MEMORY", "Memory", kBytes},
             {"workers", "WORKERS", "Workers"}};
  std::erase_if(dials, is_blank);
  return dials;
}

double SpanOf(const json::value& history) {
  const json::array& ages = List(history.at("service"), "age");
  return 60 * std::ceil(std::clamp(ages.empty() ? 0 : ages.front().to_number<double>(), 1.0, 600.0) / 60);
}

}  // namespace multiproc::report
