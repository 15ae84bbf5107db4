#include <algorithm>
#include <cstring>
#include <numeric>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/exposition/encoder.h"
#include "multiproc/exposition/format.h"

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

/// Most pieces are short, and a block of a fixed size is copied without a call. So both sides need this much to spare.
constexpr std::size_t kBlock = 32;

char* Put(char* out, std::string_view text) {
  std::memcpy(out, text.begin(), kBlock);
  if (text.size() > kBlock) std::memcpy(out + kBlock, text.begin() + kBlock, text.size() - kBlock);
  return out + text.size();
}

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
    : escaping_(format.escaping), type_(table.type), words_(kBlock, ' ') {
  header_ = KeepWord(Header(table, EscapeName(table.name, NameKind::kMetric, escaping_), format));
  most_bytes_ = header_.size + kBlock;
  const Speller speller(table, escaping_);
  for (const Part part : {Part::kValue, Part::kBucket, Part::kCount, Part::kSum}) {
    if ((part != Part::kValue) == IsDistribution(type_))
      names_[static_cast<std::size_t>(part)] = KeepWord(speller.Name(part));
  }
  rows_ = SpellRows(table, table.rows);
  words_.shrink_to_fit();
}

void Lines::Grow(const TableLayout& table) {
  for (const std::uint32_t place : table.new_rows) {
    const SpeltRows row = SpellRows(table, std::span(table.rows).subspan(place, 1));
    const auto next = rows_.sizes.begin() + place;
    rows_.labels.insert(std::accumulate(rows_.sizes.begin(), next, std::size_t{0}), row.labels, 0, row.sizes.front());
    rows_.sizes.insert(next, row.sizes.front());
    if (type_ == Type::kHistogram) rows_.buckets.insert(rows_.buckets.begin() + place, row.buckets.front());
  }
}

Lines::SpeltRows Lines::SpellRows(const TableLayout& table, std::span<const Row> rows) {
  const Speller speller(table, escaping_);
  const std::size_t room_for_line = std::ranges::max(names_, {}, &Piece::size).size + kMaxNumberLength + 1;
  SpeltRows spelt;
  auto& [labels, sizes, buckets] = spelt;
  // Text that grew bit by bit would leave as much again behind in the heap. This is exact unless something is escaped.
  std::size_t room = kBlock;
  for (const Row& row : rows) room += row.labels.text().size() + 2;
  labels.reserve(room);
  sizes.reserve(rows.size());
  std::pair<Bounds, std::string_view> last_spelt;
  for (const Row& row : rows) {
    const std::size_t start = labels.size();
    const Speller::Gap gap = speller.AppendLabels(labels, row.labels);
    labels += ' ';
    sizes.push_back(static_cast<std::uint32_t>(labels.size() - start));
    most_bytes_ += (room_for_line + sizes.back()) * table.CellCount(row);
    if (type_ != Type::kHistogram) continue;
    if (row.bounds != last_spelt.first || gap.before != last_spelt.second) {
      last_spelt = {row.bounds, gap.before};
      for (const double bound : row.bounds) bounds_.push_back(KeepWord(gap.Fill(bound)));
    }
    const auto count = static_cast<std::uint32_t>(row.bounds.size());
    buckets.push_back({static_cast<std::uint32_t>(gap.at), static_cast<std::uint32_t>(bounds_.size() - count), count});
    most_bytes_ += count * (kMaxNumberLength + std::string_view(R"({le=""})").size());
  }
  labels.append(kBlock, ' ');
  return spelt;
}

Lines::Piece Lines::KeepWord(std::string_view word) {
  const Piece piece{static_cast<std::uint32_t>(words_.size() - kBlock), static_cast<std::uint32_t>(word.size())};
  words_.insert(piece.start, word);
  return piece;
}

char* Lines::Write(char* const start, std::span<const double> values) const {
  const auto word = [words = words_.data()](Piece piece) { return std::string_view(words + piece.start, piece.size); };
  char* const body = Put(start, word(header_));
  char* out = body;
  auto next = values.begin();
  const auto line = [&](Part part, auto... texts) {
    const double value = *next++;
    if (IsAbsent(value)) return;
    out = Put(out, word(names_[static_cast<std::size_t>(part)]));
    ((out = Put(out, texts)), ...);
    out = WriteValue(out, value);
    *out++ = '\n';
  };
  std::string_view rest = rows_.labels;
  for (std::size_t row = 0; row < rows_.sizes.size(); ++row) {
    const std::string_view labels = rest.substr(0, rows_.sizes[row]);
    rest.remove_prefix(labels.size());
    if (!IsDistribution(type_)) {
      line(Part::kValue, labels);
      continue;
    }
    if (type_ == Type::kHistogram) {
      const auto [at, first, count] = rows_.buckets[row];
      for (const Piece bound : std::span(bounds_).subspan(first, count))
        line(Part::kBucket, labels.substr(0, at), word(bound), labels.substr(at));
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
