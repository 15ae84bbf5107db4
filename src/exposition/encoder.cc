#include "multiproc/exposition/encoder.h"

#include <algorithm>
#include <map>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/metric.h"

namespace multiproc::exposition {
namespace {

constexpr std::string_view kEof = "# EOF\n";

/// For each table.
std::vector<Parts> Wanted(Tables tables, const NameFilter& filter) {
  std::vector<Parts> wanted(tables.size(), Parts().set());
  if (filter.empty()) return wanted;
  const NameSet names(filter);
  std::ranges::transform(tables, wanted.begin(),
                         [&](const Table& table) { return names.PartsOf(table.layout->name, table.layout->type); });
  return wanted;
}

std::vector<double> OnlyParts(const Table& table, Parts parts) {
  const TableLayout& layout = *table.layout;
  std::vector<double> values(table.values.begin(), table.values.end());
  for (const Row& row : layout.rows) {
    for (std::uint32_t offset = 0; offset < layout.CellCount(row); ++offset) {
      if (!parts[static_cast<std::size_t>(layout.PartAt(row, offset))]) values[row.first + offset] = kAbsent;
    }
  }
  return values;
}

bool ValuesFitOpenMetrics(const Table& table) {
  if (table.layout->type == Type::kGauge) return true;
  if (!std::ranges::all_of(table.values, [](double value) { return value >= 0 || IsAbsent(value); })) return false;
  if (table.layout->type == Type::kCounter) return true;
  return std::ranges::all_of(table.layout->rows, [&](const Row& row) {
    if (IsAbsent(table.values[row.first])) return true;
    const auto counts = table.values.subspan(row.first, row.bounds.size() + 1);
    const auto is_whole = [](double count) {
      return count < 0x1p63 && static_cast<double>(static_cast<std::int64_t>(count)) == count;
    };
    return (row.bounds.empty() || row.bounds[0] >= 0) && std::ranges::is_sorted(counts) &&
           std::ranges::all_of(counts, is_whole);
  });
}

}  // namespace

bool FitsEscaping(Tables tables, Escaping escaping) {
  if (escaping != Escaping::kDots) return true;
  boost::unordered_flat_set<std::string, std::hash<std::string>> families;
  for (const Table& table : tables) {
    const TableLayout& layout = *table.layout;
    for (std::string& name : ClaimedNames(EscapeName(layout.name, NameKind::kMetric, escaping), layout.type)) {
      if (!families.insert(std::move(name)).second) return false;
    }
    if (layout.has_legacy_labels) continue;
    std::map<std::string, std::string_view> labels;
    for (const Row& row : layout.rows) {
      for (const Label& label : row.labels) {
        if (labels.emplace(EscapeName(label.name, NameKind::kLabel, escaping), label.name).first->second != label.name)
          return false;
      }
    }
  }
  return true;
}

bool FitsOpenMetrics(Tables tables, const NameFilter& filter, Escaping escaping) {
  // A family there also takes up its name without `_total`, and with `_created`.
  boost::unordered_flat_set<std::string, std::hash<std::string>> names;
  const std::vector<Parts> wanted = Wanted(tables, filter);
  for (const Table& table : tables) {
    const Parts parts = wanted[&table - tables.data()];
    if (parts.none()) continue;
    if (!parts.all() || !ValuesFitOpenMetrics(table)) return false;
    const Type type = table.layout->type;
    const std::string base(BaseName(EscapeName(table.layout->name, NameKind::kMetric, escaping), type));
    const auto claim = [&](std::string_view suffix) { return names.insert(base + std::string(suffix)).second; };
    if (!claim("") || (type != Type::kGauge && !claim("_created")) || (type == Type::kCounter && !claim("_total")) ||
        (IsDistribution(type) && (!claim("_count") || !claim("_sum"))) ||
        (type == Type::kHistogram && !claim("_bucket"))) {
      return false;
    }
  }
  return true;
}

void Encoder::FollowLayouts(Tables tables) {
  constexpr std::size_t kMostInserted = 64;  // Each moves the text behind it.
  boost::unordered_flat_set<std::uint64_t> serials;
  for (const Table& table : tables) {
    const TableLayout& layout = *table.layout;
    serials.insert(layout.serial);
    if (layout.new_rows.size() > kMostInserted) continue;
    if (auto before = lines_.extract(layout.grown_from)) {
      before.mapped().Grow(layout);
      before.key() = layout.serial;
      lines_.insert(std::move(before));
    }
  }
  std::erase_if(lines_, [&](const auto& cached) { return !serials.contains(cached.first); });
}

Buffer Encoder::Encode(Tables tables, const NameFilter& filter) {
  if (lines_.size() > tables.size() ||
      !std::ranges::all_of(tables, [this](const Table& table) { return lines_.contains(table.layout->serial); })) {
    FollowLayouts(tables);
  }
  const std::vector<Parts> wanted = Wanted(tables, filter);
  std::size_t capacity = kEof.size();
  for (const Table& table : tables) {
    if (wanted[&table - tables.data()].none()) continue;
    capacity += lines_.try_emplace(table.layout->serial, *table.layout, format_).first->second.most_bytes();
  }
  Buffer buffer(capacity);
  char* out = buffer.data();
  for (const Table& table : tables) {
    const Parts parts = wanted[&table - tables.data()];
    if (parts.all()) {
      out = lines_.at(table.layout->serial).Write(out, table.values);
    } else if (parts.any()) {
      out = lines_.at(table.layout->serial).Write(out, OnlyParts(table, parts));
    }
  }
  if (format_.syntax == Syntax::kOpenMetrics) out = std::ranges::copy(kEof, out).out;
  buffer.EndAt(out);
  return buffer;
}

}  // namespace multiproc::exposition
