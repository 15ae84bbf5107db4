#include "multiproc/exposition/lines.h"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/exposition/number.h"

namespace multiproc::exposition {
namespace {

void AppendEscaped(std::string& out, std::string_view text, bool quotes) {
  for (;;) {
    const auto* special =
        std::ranges::find_if(text, [quotes](char c) { return c == '\\' || c == '\n' || (quotes && c == '"'); });
    out.append(text.begin(), special);
    if (special == text.end()) return;
    out += '\\';
    out += *special == '\n' ? 'n' : *special;
    text = {special + 1, text.end()};
  }
}

/// An escaped name, in quotes if it needs them.
std::string Spell(const std::string& name, NameKind kind) {
  if (IsLegacyName(name, kind)) return name;
  std::string quoted = "\"";
  AppendEscaped(quoted, name, true);
  return quoted + '"';
}

std::string Header(const TableLayout& table, std::string name, Format format) {
  const bool open_metrics = format.syntax == Syntax::kOpenMetrics;
  if (open_metrics) name.resize(BaseName(name, table.type).size());
  name = Spell(name, NameKind::kMetric);
  std::string help;
  AppendEscaped(help, table.help, open_metrics);
  std::ranges::replace(help, '\0', ' ');  // Prometheus takes it for the end of the input.
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, multiproc::ToString(table.type));
}

/// A line is a sample's name, then a row's labels with any bound within them, then the value. A name that needs quotes
/// goes inside the braces.
class Speller {
 public:
  Speller(const TableLayout& table, Escaping escaping)
      : name_(EscapeName(table.name, NameKind::kMetric, escaping)),
        escaping_(escaping),
        quoted_(!IsLegacyName(name_, NameKind::kMetric)) {}

  std::string Name(Part part) const {
    return (quoted_ ? "{" : "") + Spell(name_ + std::string(Suffix(part)), NameKind::kMetric);
  }

  /// Where a bound goes among some labels, and what stands around it there.
  struct Gap {
    std::size_t at = 0;
    std::string_view before;
    std::string_view after;

    std::string Fill(double bound) const { return fmt::format("{}le=\"{}\"{}", before, FormatBound(bound), after); }
  };

  Gap AppendLabels(std::string& out, const Labels& labels) const {
    if (labels.empty() && !quoted_) return {0, "{", "}"};
    const std::size_t start = out.size();
    Gap gap = quoted_ ? Gap{0, ",", ""} : Gap{1, "", ","};
    for (const Label label : labels) {
      out += out.size() == start && !quoted_ ? '{' : ',';
      out += Spell(EscapeName(label.name, NameKind::kLabel, escaping_), NameKind::kLabel);
      out += "=\"";
      AppendEscaped(out, label.value, true);
      out += '"';
      if (label.name < "le") gap = {out.size() - start, ",", ""};
    }
    out += '}';
    return gap;
  }

 private:
  std::string name_;
  Escaping escaping_;
  bool quoted_;
};

/// Pieces are copied in whole blocks, which is faster than minding their ends. So both sides need this much to spare.
constexpr std::size_t kBlock = 32;

}  // namespace

std::string EscapeName(std::string_view name, NameKind kind, Escaping escaping) {
  if (escaping == Escaping::kUnderscores) return Underscored(name, kind);
  if (escaping == Escaping::kAllowUtf8) {
    std::string kept(name);
    std::ranges::replace(kept, '\0', '_');  // Prometheus refuses it even in quotes.
    return kept;
  }
  const bool by_value = escaping == Escaping::kValues;
  // A name that only looks escaped by value is escaped too, or it could collide with one that is.
  if (IsLegacyName(name, kind) && !(by_value && name.starts_with("U__"))) return std::string(name);
  std::string out = by_value ? "U__" : "";
  for (bool first = true; !name.empty(); first = false) {
    const char32_t c = TakeCodePoint(name);
    if (c != '_' && IsLegacyCharacter(c, first, kind)) {
      out += static_cast<char>(c);
    } else if (by_value && c != '_') {
      out += fmt::format("_{:x}_", static_cast<unsigned>(c));
    } else {
      out += c == '.' ? "_dot_" : "__";
    }
  }
  return out;
}

Lines::Lines(const TableLayout& table, Format format)
    : header_(Header(table, EscapeName(table.name, NameKind::kMetric, format.escaping), format)), type_(table.type) {
  const Speller speller(table, format.escaping);
  std::size_t estimate = 0;
  for (const Row& row : table.rows) estimate += row.labels.text().size() + 4;
  text_.reserve(estimate + 1024);
  label_sizes_.reserve(table.rows.size());
  std::vector<std::string> bounds;
  const Row* spelt_for = nullptr;
  Speller::Gap spelt_in;
  for (const Row& row : table.rows) {
    const std::size_t start = text_.size();
    const Speller::Gap gap = speller.AppendLabels(text_, row.labels);
    text_ += ' ';
    label_sizes_.push_back(static_cast<std::uint32_t>(text_.size() - start));
    most_bytes_ += std::size_t{label_sizes_.back()} * table.CellCount(row);
    if (type_ != Type::kHistogram) continue;
    if (spelt_for == nullptr || spelt_for->bounds != row.bounds || gap.before != spelt_in.before) {
      for (const double bound : row.bounds) bounds.push_back(gap.Fill(bound));
      spelt_for = &row;
      spelt_in = gap;
    }
    buckets_.push_back({static_cast<std::uint32_t>(gap.at),
                        static_cast<std::uint32_t>(bounds.size() - row.bounds.size()),
                        static_cast<std::uint32_t>(row.bounds.size())});
  }

  std::size_t longest_bound = 0;
  for (const std::string& bound : bounds)
    longest_bound = std::max(longest_bound, bounds_.emplace_back(Keep(bound)).size);
  for (const Part part : {Part::kValue, Part::kBucket, Part::kCount, Part::kSum})
    names_[static_cast<std::size_t>(part)] = Keep(speller.Name(part));
  text_.append(kBlock, ' ');
  const std::size_t longest_name = std::ranges::max(names_, {}, &Piece::size).size;
  most_bytes_ += header_.size() + (table.cells * (longest_name + longest_bound + kMaxNumberLength + 1)) + kBlock;
}

Lines::Piece Lines::Keep(std::string_view text) {
  text_ += text;
  return {text_.size() - text.size(), text.size()};
}

char* Lines::Put(char* out, Piece piece) const {
  const char* from = text_.data() + piece.start;
  std::memcpy(out, from, kBlock);
  if (piece.size > kBlock) std::memcpy(out + kBlock, from + kBlock, piece.size - kBlock);
  return out + piece.size;
}

char* Lines::Write(char* const start, std::span<const double> values) const {
  char* const body = std::ranges::copy(header_, start).out;
  char* out = body;
  auto next = values.begin();
  const auto line = [&](Part part, auto... pieces) {
    const double value = *next++;
    if (IsAbsent(value)) return;
    out = Put(out, names_[static_cast<std::size_t>(part)]);
    ((out = Put(out, pieces)), ...);
    out = WriteValue(out, value);
    *out++ = '\n';
  };
  Piece labels;
  for (std::size_t row = 0; row < label_sizes_.size(); ++row) {
    labels = {labels.start + labels.size, label_sizes_[row]};
    if (type_ == Type::kCounter || type_ == Type::kGauge) {
      line(Part::kValue, labels);
      continue;
    }
    if (type_ == Type::kHistogram) {
      const auto [at, first, count] = buckets_[row];
      for (const Piece bound : std::span(bounds_).subspan(first, count))
        line(Part::kBucket, Piece{labels.start, at}, bound, Piece{labels.start + at, labels.size - at});
    }
    line(Part::kCount, labels);
    line(Part::kSum, labels);
  }
  return out == body ? start : out;
}

std::string SeriesName(const TableLayout& table, const Row& row, std::uint32_t offset) {
  const Speller speller(table, Escaping::kUnderscores);
  const Part part = table.PartAt(row, offset);
  std::string labels;
  const Speller::Gap gap = speller.AppendLabels(labels, row.labels);
  if (part == Part::kBucket) labels.insert(gap.at, gap.Fill(row.bounds[offset]));
  return speller.Name(part) + labels;
}

}  // namespace multiproc::exposition
