#include "multiproc/exposition/encoder.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <cstring>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/exposition/number.h"

namespace multiproc::exposition {
namespace {

using merge::Table;
using shard::Part;
using shard::Type;

constexpr std::string_view kEof = "# EOF\n";
constexpr std::string_view kTotal = "_total";

/// A bit for each `Part`.
using Parts = std::bitset<4>;

std::string_view BaseName(std::string_view name, Type type) {
  return type == Type::kCounter ? name.substr(0, name.size() - kTotal.size()) : name;
}

Parts Wanted(const Table& table, const NameFilter& filter) {
  if (filter.empty()) return Parts().set();
  Parts parts;
  for (const std::string& name : {table.name, Underscored(table.name, NameKind::kMetric)}) {
    for (const std::string_view wanted : filter) {
      if (wanted == name || wanted == BaseName(name, table.type)) return parts.set();
      if (!wanted.starts_with(name) || table.type == Type::kCounter || table.type == Type::kGauge) continue;
      for (const Part part : {Part::kBucket, Part::kCount, Part::kSum}) {
        if (wanted.substr(name.size()) == shard::Suffix(part)) parts.set(static_cast<std::size_t>(part));
      }
    }
  }
  return parts;
}

char* Copy(char* out, const char* from, std::size_t size) {
  return static_cast<char*>(std::memcpy(out, from, size)) + size;
}

/// The hot loop. A family with no line to show has no header either.
char* WriteFamily(char* const start, const Lines& lines, std::span<const double> values) {
  char* const body = Copy(start, lines.header.data(), lines.header.size());
  char* out = body;
  const char* prefix = lines.prefixes.data();
  for (std::size_t i = 0; i < values.size(); prefix += lines.lengths[i++]) {
    if (merge::IsAbsent(values[i])) continue;
    out = WriteValue(Copy(out, prefix, lines.lengths[i]), values[i]);
    *out++ = '\n';
  }
  return out == body ? start : out;
}

std::vector<double> OnlyParts(const Table& table, Parts parts) {
  std::vector<double> values = table.values;
  for (const merge::Row& row : table.rows) {
    for (std::uint32_t offset = 0; offset < table.CellCount(row); ++offset) {
      if (!parts[static_cast<std::size_t>(table.PartAt(row, offset))]) values[row.first + offset] = merge::kAbsent;
    }
  }
  return values;
}

bool ValuesFitOpenMetrics(const Table& table) {
  if (table.type == Type::kGauge) return true;
  if (!std::ranges::all_of(table.values, [](double value) { return value >= 0; })) return false;
  if (table.type == Type::kCounter) return true;
  return std::ranges::all_of(table.rows, [&](const merge::Row& row) {
    const auto counts = std::span(table.values).subspan(row.first, row.bounds.size() + 1);
    const auto is_whole = [](double count) {
      return count < 0x1p63 && static_cast<double>(static_cast<std::int64_t>(count)) == count;
    };
    return (row.bounds.empty() || row.bounds.front() >= 0) && std::ranges::is_sorted(counts) &&
           std::ranges::all_of(counts, is_whole);
  });
}

}  // namespace

bool FitsOpenMetrics(Tables tables, const NameFilter& filter, Escaping escaping) {
  // A family there also takes up its name without `_total`, and with `_created`.
  boost::unordered_flat_set<std::string, std::hash<std::string>> names;
  for (const Table* table : tables) {
    const Parts parts = Wanted(*table, filter);
    if (parts.none()) continue;
    if (!parts.all() || !ValuesFitOpenMetrics(*table)) return false;
    const std::string base(BaseName(EscapeName(table->name, NameKind::kMetric, escaping), table->type));
    const auto claim = [&](std::string_view suffix) { return names.insert(base + std::string(suffix)).second; };
    const bool distribution = table->type == Type::kSummary || table->type == Type::kHistogram;
    if (!claim("") || (table->type != Type::kGauge && !claim("_created")) ||
        (table->type == Type::kCounter && !claim(kTotal)) || (distribution && (!claim("_count") || !claim("_sum"))) ||
        (table->type == Type::kHistogram && !claim("_bucket"))) {
      return false;
    }
  }
  return true;
}

void Encoder::ForgetOthers(Tables tables) {
  boost::unordered_flat_set<std::uint64_t> shapes;
  for (const Table* table : tables) shapes.insert(table->shape);
  boost::unordered::erase_if(lines_, [&](const auto& cached) { return !shapes.contains(cached.first); });
}

Buffer Encoder::Encode(Tables tables, const NameFilter& filter) {
  if (lines_.size() > tables.size() ||
      !std::ranges::all_of(tables, [this](const Table* table) { return lines_.contains(table->shape); })) {
    ForgetOthers(tables);
  }
  std::size_t capacity = kEof.size();
  for (const Table* table : tables) {
    if (Wanted(*table, filter).none()) continue;
    const auto [place, is_new] = lines_.try_emplace(table->shape);
    if (is_new) place->second = LayOutLines(*table, format_);
    capacity +=
        place->second.header.size() + place->second.prefixes.size() + (table->values.size() * (kMaxNumberLength + 1));
  }
  Buffer buffer(capacity);
  char* out = buffer.data();
  for (const Table* table : tables) {
    const Parts parts = Wanted(*table, filter);
    if (parts.all()) {
      out = WriteFamily(out, lines_.at(table->shape), table->values);
    } else if (parts.any()) {
      out = WriteFamily(out, lines_.at(table->shape), OnlyParts(*table, parts));
    }
  }
  if (format_.syntax == Syntax::kOpenMetrics) out = Copy(out, kEof.data(), kEof.size());
  buffer.EndAt(out);
  return buffer;
}

}  // namespace multiproc::exposition
