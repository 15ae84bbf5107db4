#include <algorithm>
#include <deque>
#include <optional>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/exposition/format.h"

namespace multiproc::exposition {
namespace {

/// Reads one sample's line from the left. Each `Take` also takes the blanks that follow.
class LineReader {
 public:
  explicit LineReader(std::string_view line) : rest_(line) {}

  Result<Sample> Read() {
    Sample sample{.name = TakeBareName(NameKind::kMetric)};
    if (Take('{')) {
      if (Status read = ReadLabels(sample); !read) return read.error();
    }
    if (sample.name.empty()) return Error{"expected a metric's name"};
    const auto value = TakeNumber();
    if (!value) return Error{"expected a number after the name and labels"};
    sample.value = *value;
    const auto is_done = [this] { return rest_.empty() || rest_.starts_with('#'); };
    if (!is_done() && !(TakeNumber() && is_done())) return Error{"expected at most a timestamp after the value"};
    return sample;
  }

 private:
  Status ReadLabels(Sample& sample) {
    std::deque<std::string> texts;
    Labels::List labels;
    while (!Take('}')) {
      const bool quoted = rest_.starts_with('"');
      auto name = quoted ? TakeQuoted() : TakeBareName(NameKind::kLabel);
      if (!name || name->empty()) return Error{"expected a label's name"};
      if (Take('=')) {
        auto value = TakeQuoted();
        if (!value) return Error{"expected a label's value in double quotes"};
        labels.push_back({texts.emplace_back(std::move(*name)), texts.emplace_back(std::move(*value))});
      } else if (quoted && sample.name.empty()) {
        sample.name = std::move(*name);
      } else {
        return Error{"expected = after a label's name"};
      }
      if (!Take(',') && !rest_.starts_with('}')) return Error{"expected a comma or } after a label"};
    }
    sample.labels = Labels(labels);
    if (sample.labels.RepeatsName()) return Error{"a label is repeated"};
    return {};
  }

  std::string_view TakeFirst(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_ = Trim(rest_.substr(taken.size()));
    return taken;
  }

  bool Take(char c) { return rest_.starts_with(c) && !TakeFirst(1).empty(); }

  std::string TakeBareName(NameKind kind) {
    std::size_t size = 0;
    while (size < rest_.size() && IsLegacyCharacter(static_cast<unsigned char>(rest_[size]), size == 0, kind)) ++size;
    return std::string(TakeFirst(size));
  }

  std::optional<std::string> TakeQuoted() {
    if (!rest_.starts_with('"')) return std::nullopt;
    std::string text;
    for (std::size_t i = 1; i < rest_.size(); ++i) {
      if (rest_[i] == '"') {
        TakeFirst(i + 1);
        return text;
      }
      // Prometheus leaves any other backslash as it is.
      const bool escape = rest_[i] == '\\' && rest_.substr(i + 1, 1).find_first_of("\\\"n") == 0;
      if (escape) ++i;
      text += escape && rest_[i] == 'n' ? '\n' : rest_[i];
    }
    return std::nullopt;
  }

  std::optional<double> TakeNumber() { return ParseValue(TakeFirst(rest_.find_first_of(" \t"))); }

  std::string_view rest_;
};

}  // namespace

Status ParseSamples(std::string_view text, const std::function<Status(Sample)>& visit) {
  constexpr std::size_t kMostQuoted = 60;
  text = WithoutByteOrderMark(text);
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::string_view line = Trim(text.substr(0, end));
    text.remove_prefix(end);
    if (line.empty() || line.starts_with('#')) continue;
    if (ValidUtf8(line) != line) return Error{fmt::format("line {} is not UTF-8 text", number)};
    auto sample = LineReader(line).Read();
    if (!sample) {
      return Error{fmt::format("line {}: {}, in {}{}", number, sample.error().message,
                               Quoted(line.substr(0, kMostQuoted)), line.size() > kMostQuoted ? "..." : "")};
    }
    if (Status taken = visit(std::move(*sample)); !taken) return taken;
  }
  return {};
}

bool IsOpenMetrics(std::string_view text) { return Trim(text).ends_with("# EOF"); }

}  // namespace multiproc::exposition
