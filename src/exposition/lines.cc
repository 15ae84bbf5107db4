#include "multiproc/exposition/lines.h"

#include <algorithm>
#include <array>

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

/// Writes the series of one table, a row at a time.
class SeriesWriter {
 public:
  SeriesWriter(const TableLayout& table, Escaping escaping) : table_(table), escaping_(escaping) {
    const std::string name = EscapeName(table.name, NameKind::kMetric, escaping);
    quoted_ = !IsLegacyName(name, NameKind::kMetric);
    for (const Part part : {Part::kValue, Part::kBucket, Part::kCount, Part::kSum}) {
      samples_[static_cast<std::size_t>(part)] = Spell(name + std::string(Suffix(part)), NameKind::kMetric);
    }
  }

  void Start(const Row& row) {
    row_ = &row;
    labels_.clear();
    le_at_ = 0;
    for (const Label& label : row.labels) {
      labels_ += Spell(EscapeName(label.name, NameKind::kLabel, escaping_), NameKind::kLabel);
      labels_ += "=\"";
      AppendEscaped(labels_, label.value, true);
      labels_ += "\",";
      if (label.name < "le") le_at_ = labels_.size();
    }
    if (row.bounds == bounds_) return;
    bounds_ = row.bounds;
    les_.clear();
    for (const double bound : bounds_) les_.push_back("le=\"" + FormatBound(bound) + "\",");
  }

  void Write(std::uint32_t offset, std::string& out) const {
    const Part part = table_.PartAt(*row_, offset);
    if (quoted_) out += '{';
    out += samples_[static_cast<std::size_t>(part)];
    if (!quoted_ && labels_.empty() && part != Part::kBucket) return;
    out += quoted_ ? ',' : '{';
    if (part == Part::kBucket) {
      out.append(labels_, 0, le_at_).append(les_[offset]).append(labels_, le_at_);
    } else {
      out += labels_;
    }
    out.back() = '}';
  }

 private:
  const TableLayout& table_;
  Escaping escaping_;
  bool quoted_ = false;
  std::array<std::string, 4> samples_;
  const Row* row_ = nullptr;
  std::string labels_;  ///< Each followed by a comma.
  std::size_t le_at_ = 0;
  std::vector<double> bounds_;
  std::vector<std::string> les_;
};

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

Lines LayOutLines(const TableLayout& table, Format format) {
  Lines lines{.header = Header(table, EscapeName(table.name, NameKind::kMetric, format.escaping), format)};
  lines.lengths.reserve(table.cells);
  SeriesWriter writer(table, format.escaping);
  std::size_t estimate = 0;
  for (const Row& row : table.rows)
    estimate += (table.name.size() + row.identity.size() + row.labels.size() + 24) * table.CellCount(row);
  lines.prefixes.reserve(estimate);
  for (const Row& row : table.rows) {
    writer.Start(row);
    for (std::uint32_t offset = 0; offset < table.CellCount(row); ++offset) {
      const std::size_t start = lines.prefixes.size();
      writer.Write(offset, lines.prefixes);
      lines.prefixes += ' ';
      lines.lengths.push_back(static_cast<std::uint32_t>(lines.prefixes.size() - start));
    }
  }
  return lines;
}

std::string SeriesName(const TableLayout& table, const Row& row, std::uint32_t offset) {
  SeriesWriter writer(table, Escaping::kUnderscores);
  writer.Start(row);
  std::string name;
  writer.Write(offset, name);
  return name;
}

}  // namespace multiproc::exposition
