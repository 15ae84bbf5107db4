#include "support/parser.h"

#include <cstdlib>
#include <set>
#include <stdexcept>

#include "multiproc/base/text.h"

namespace multiproc::testing {
namespace {

class Line {
 public:
  explicit Line(std::string_view text) : whole_(text), rest_(text) {}

  void Require(bool condition, std::string_view what) const {
    if (!condition) throw std::runtime_error(std::string(what) + ": " + Printable(whole_));
  }

  bool Take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  /// Up to the closing quote, or without `quoted` to the end of the line.
  std::string Escaped(bool quoted) {
    std::string text;
    while (quoted ? !Take("\"") : !rest_.empty()) {
      if (Take("\\n")) {
        text += '\n';
        continue;
      }
      Require(!Take("\\") || rest_.starts_with('\\') || rest_.starts_with('"'), "a bad escape");
      Require(!rest_.empty(), "no closing quote");
      text += rest_.front();
      rest_.remove_prefix(1);
    }
    return text;
  }

  std::string Name(bool colons) {
    if (Take("\"")) return Escaped(true);
    constexpr std::string_view kAllowed = ":_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    std::string name(rest_.substr(0, rest_.find_first_not_of(kAllowed.substr(colons ? 0 : 1))));
    Require(!name.empty() && (name[0] < '0' || name[0] > '9'), "a bad name");
    Take(name);
    return name;
  }

  Series TakeSeries() {
    const bool quoted = Take("{");
    Series series = {{"__name__", Name(true)}};
    for (bool more = Take(quoted ? "," : "{"); more || quoted; more = true) {
      if (more) {
        const std::string name = Name(false);
        Require(Take("=\"") && series.emplace(name, Escaped(true)).second, "a bad or repeated label");
      }
      if (Take("}")) break;
      Require(Take(","), "no comma");
    }
    std::erase_if(series, [](const auto& label) { return label.second.empty(); });
    return series;
  }

  double Value() {
    Require(Take(" ") && !rest_.empty(), "no value");
    const std::string text(rest_);
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    Require(*end == '\0', "a bad value");
    return value;
  }

 private:
  std::string_view whole_;
  std::string_view rest_;
};

}  // namespace

std::map<Series, double> ParseExposition(std::string_view text) {
  Line(text).Require(ValidUtf8(text) == text && (text.empty() || text.ends_with('\n')), "not lines of UTF-8");
  std::map<Series, double> samples;
  std::set<std::string> families;
  std::string family;
  for (const std::string_view content : Split(text, '\n')) {
    Line line(content);
    if (content.empty() || content == "# EOF") continue;
    if (line.Take("# HELP ")) {
      line.Name(true);
      line.Require(line.Take(" ") && line.Escaped(false).find('\0') == std::string::npos, "bad help");
    } else if (line.Take("# TYPE ")) {
      family = line.Name(true);
      line.Require(families.insert(family).second, "a family twice");
    } else {
      const Series series = line.TakeSeries();
      line.Require(!family.empty() && series.at("__name__").starts_with(family), "outside its family");
      line.Require(samples.emplace(series, line.Value()).second, "a series twice");
    }
  }
  return samples;
}

}  // namespace multiproc::testing
