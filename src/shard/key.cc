#include <algorithm>
#include <cmath>
#include <forward_list>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "multiproc/shard/format.h"

namespace multiproc::shard {
namespace {

/// Reads the little of JSON that keys use. It never recurses, so nesting costs nothing.
class KeyReader {
 public:
  explicit KeyReader(std::string_view text) : rest_(text) {}

  bool Take(char token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// `out` lasts as long as the scanner and its text.
  bool TakeString(std::string_view& out) {
    if (!Take('"')) return false;
    out = TakePlain();
    if (!rest_.starts_with('"')) return TakeRestOfString(out);
    rest_.remove_prefix(1);
    return true;
  }

  bool TakeLabels(Labels::List& labels) {
    if (!Take('{')) return false;
    if (Take('}')) return true;
    do {
      Label& label = labels.emplace_back();
      if (!TakeString(label.name) || !Take(':') || !TakeString(label.value)) return false;
    } while (Take(','));
    return Take('}');
  }

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

 private:
  void SkipSpace() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  /// Takes the text up to the next quote, backslash or byte that is not ASCII.
  std::string_view TakePlain() {
    const auto* special =
        std::ranges::find_if(rest_, [](unsigned char c) { return c == '"' || c == '\\' || c > 0x7F; });
    const std::string_view plain(rest_.begin(), special);
    rest_.remove_prefix(plain.size());
    return plain;
  }

  bool TakeRestOfString(std::string_view& start) {
    std::string& out = decoded_.emplace_front(start);
    for (; !rest_.empty(); out += TakePlain()) {
      const char32_t c = TakeCodePoint(rest_);
      if (c == '"') {
        start = out;
        return true;
      }
      if (c != '\\') {
        AppendUtf8(out, c);
      } else if (!TakeEscape(out)) {
        return false;
      }
    }
    return false;
  }

  /// The code unit of a `uXXXX` at `offset`.
  std::optional<char32_t> CodeUnitAt(std::size_t offset) const {
    if (rest_.size() < offset + 5 || rest_[offset] != 'u') return std::nullopt;
    const std::string_view digits = rest_.substr(offset + 1, 4);
    unsigned unit = 0;
    if (std::from_chars(digits.begin(), digits.end(), unit, 16).ptr != digits.end()) return std::nullopt;
    return unit;
  }

  bool TakeEscape(std::string& out) {
    if (auto unit = CodeUnitAt(0)) {
      rest_.remove_prefix(5);
      const auto low = rest_.starts_with('\\') ? CodeUnitAt(1) : std::nullopt;
      if ((*unit & 0xFC00) == 0xD800 && low && (*low & 0xFC00) == 0xDC00) {
        unit = 0x10000 + ((*unit & 0x3FF) << 10) + (*low & 0x3FF);
        rest_.remove_prefix(6);
      }
      AppendUtf8(out, *unit);
      return true;
    }
    constexpr std::string_view kWritten = "\"\\/bfnrt";
    constexpr std::string_view kMeant = "\"\\/\b\f\n\r\t";
    const std::size_t index = rest_.empty() ? std::string_view::npos : kWritten.find(rest_.front());
    if (index == std::string_view::npos) return false;
    out += kMeant[index];
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view rest_;
  std::forward_list<std::string> decoded_;
};

std::optional<Part> PartOf(std::string_view metric, std::string_view sample, Type type) {
  if (!sample.starts_with(metric)) return std::nullopt;
  const std::string_view suffix = sample.substr(metric.size());
  if (suffix == kTotal && type == Type::kCounter) return Part::kValue;
  if (suffix.empty() && type == Type::kGauge) return Part::kValue;
  if (suffix == Suffix(Part::kBucket) && type == Type::kHistogram) return Part::kBucket;
  if (suffix == Suffix(Part::kCount) && type == Type::kSummary) return Part::kCount;
  if (suffix == Suffix(Part::kSum) && (type == Type::kSummary || type == Type::kHistogram)) return Part::kSum;
  return std::nullopt;
}

/// Moves a histogram's `le` from the labels to the bound.
Status TakeBound(Labels::List& labels, ParsedKey& key) {
  const auto le = std::ranges::find(labels, "le", &Label::name);
  if ((le != labels.end()) != (key.part == Part::kBucket)) return Error{"only a bucket has, and must have, le"};
  if (le == labels.end()) return {};
  const auto bound = ParseNumber<double>(le->value.substr(le->value.starts_with('+') ? 1 : 0));
  if (!bound || std::isnan(*bound)) return Error{"le is not a number"};
  key.bound = *bound + 0.0;  // Turns -0.0 into 0.0.
  labels.erase(le);
  return {};
}

}  // namespace

Result<ParsedKey> ParseKey(std::string_view json, Type type) {
  std::string_view metric;
  std::string_view sample;
  Labels::List labels;
  std::optional<std::string_view> help;
  KeyReader in(json);
  const bool parsed = in.Take('[') && in.TakeString(metric) && in.Take(',') && in.TakeString(sample) && in.Take(',') &&
                      in.TakeLabels(labels) && (!in.Take(',') || in.TakeString(help.emplace())) && in.Take(']') &&
                      in.AtEnd();
  if (!parsed) return Error{"not of the form [metric, sample, {labels}, help]"};
  if (metric.empty()) return Error{"the metric has no name"};

  std::ranges::sort(labels);
  if (std::ranges::adjacent_find(labels, {}, &Label::name) != labels.end()) return Error{"a label is repeated"};
  const auto part = PartOf(metric, sample, type);
  if (!part) return Error{"the sample does not belong to a " + std::string(ToString(type))};
  ParsedKey key{.metric = std::string(metric), .part = *part, .help = std::optional<std::string>(help)};
  if (type == Type::kHistogram) {
    if (const Status taken = TakeBound(labels, key); !taken) return taken.error();
  }
  key.labels = Labels(labels);
  return key;
}

std::string FormatKey(const ParsedKey& key, Type type) {
  std::string json = "[";
  const auto quote = [&json](std::string_view text, char next) {
    json += '"';
    for (const char c : text) {
      if (c == '"' || c == '\\') json += '\\';
      json += c;
    }
    json.append({'"', next});
  };
  quote(key.metric, ',');
  quote(ExposedName(key.metric, type).append(Suffix(key.part)), ',');
  json += '{';
  for (const Label& label : key.labels) {
    quote(label.name, ':');
    quote(label.value, ',');
  }
  if (key.part == Part::kBucket) json += fmt::format(R"("le":"{}",)", key.bound);
  if (json.back() == ',') json.pop_back();
  json += key.help ? "}," : "}]";
  if (key.help) quote(*key.help, ']');
  return json;
}

}  // namespace multiproc::shard
