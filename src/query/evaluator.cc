#include <algorithm>
#include <cmath>

#include "multiproc/base/exact_sum.h"
#include "multiproc/base/result.h"
#include "multiproc/exposition/format.h"
#include "multiproc/query/expression.h"

namespace multiproc::query {
namespace {

bool AdmitsBound(const Matchers& matchers, std::string_view bound) {
  return std::ranges::all_of(matchers.all(),
                             [&](const Matcher& one) { return one.label != "le" || one.MatchValue(bound); });
}

void AddSeries(const Table& table, Part part, const Expression::Select& select, Vector& out) {
  if (table.layout == nullptr || (select.times && table.times.empty())) return;
  const TableLayout& layout = *table.layout;
  for (const Row& row : layout.rows) {
    for (std::uint32_t offset = 0; offset < layout.CellCount(row); ++offset) {
      const double value = table.values[row.first + offset];
      if (layout.PartAt(row, offset) != part || IsAbsent(value)) continue;
      if (select.times && table.times[row.first] == 0) continue;
      Labels labels = row.identity;
      if (part == Part::kBucket) {
        const std::string bound = exposition::FormatBound(row.bounds[offset]);
        if (!AdmitsBound(select.matchers, bound)) continue;
        labels = labels.With({{"le", bound}});
      }
      if (select.matchers.Match(labels))
        out.push_back({std::move(labels), select.times ? table.times[row.first] : value});
    }
  }
}

double Apply(char sign, double left, double right) {
  if (sign == '>') return left;
  if (sign == '+') return left + right;
  if (sign == '-') return left - right;
  return sign == '*' ? left * right : left / right;
}

const Series* Find(const Vector& vector, const Labels& labels) {
  const auto found = std::ranges::lower_bound(vector, labels, {}, &Series::labels);
  return found != vector.end() && found->labels == labels ? &*found : nullptr;
}

class Machine {
 public:
  explicit Machine(const FamilyLookup& source) : source_(source) {}

  void operator()(const Expression::Select& select) {
    Vector& series = stack_.emplace_back().series;
    AddSeries(source_(select.sample), Part::kValue, select, series);
    if (const auto [family, part] = SplitSuffix(select.sample); series.empty() && part != Part::kValue)
      AddSeries(source_(family), part, select, series);
    if (series.size() > 1) std::ranges::sort(series, {}, &Series::labels);
  }

  void operator()(const Expression::Number& number) {
    Operand& operand = stack_.emplace_back();
    operand.series.push_back({.value = number.value});
    operand.is_number = true;
  }

  /// A number goes with every series. Otherwise a series goes with the one that has its labels, or is dropped.
  void operator()(const Expression::Arithmetic& arithmetic) {
    const Operand right = Pop();
    Operand& left = stack_.back();
    Operand result{.is_number = left.is_number && right.is_number};
    for (const Series& series : left.is_number ? right.series : left.series) {
      const Series* first = left.is_number ? left.series.data() : &series;
      const Series* second = right.is_number ? right.series.data() : Find(right.series, series.labels);
      if (second != nullptr && (arithmetic.sign != '>' || first->value > second->value))
        result.series.push_back({series.labels, Apply(arithmetic.sign, first->value, second->value)});
    }
    left = std::move(result);
  }

  void operator()(const Expression::Or& /*step*/) {
    const Operand right = Pop();
    Operand both;
    std::ranges::set_union(stack_.back().series, right.series, std::back_inserter(both.series), {}, &Series::labels,
                           &Series::labels);
    stack_.back() = std::move(both);
  }

  void operator()(const Expression::Sum& sum) {
    Vector& all = stack_.back().series;
    for (Series& series : all) {
      const auto goes = [&](Label label) { return std::ranges::count(sum.by, label.name) == 0; };
      series.labels = sum.by.empty() ? Labels() : series.labels.Without(goes);
    }
    if (!sum.by.empty()) std::ranges::stable_sort(all, {}, &Series::labels);
    auto sums_end = all.begin();
    for (auto next = all.begin(); next != all.end();) {
      const auto first = next;
      ExactSum total;
      for (; next != all.end() && next->labels == first->labels; ++next) total.Add(next->value);
      *sums_end++ = {first->labels, total.Value() / (sum.is_mean ? static_cast<double>(next - first) : 1)};
    }
    all.erase(sums_end, all.end());
    stack_.back().is_number = false;
  }

  void operator()(const Expression::Top& top) {
    Vector& series = stack_.back().series;
    std::ranges::stable_sort(series, {}, [](const Series& one) {
      return std::pair(std::isnan(one.value), std::isnan(one.value) ? 0 : -one.value);
    });
    series.resize(std::min(series.size(), top.count));
    std::ranges::sort(series, {}, &Series::labels);
  }

  void operator()(const Expression::ToVector& /*step*/) { stack_.back().is_number = false; }

  Vector Finish() {
    CHECK(stack_.size() == 1);
    return Pop().series;
  }

 private:
  struct Operand {
    Vector series;
    bool is_number = false;  ///< Then it has one series, with no labels.
  };

  Operand Pop() {
    Operand top = std::move(stack_.back());
    stack_.pop_back();
    return top;
  }

  const FamilyLookup& source_;
  boost::container::small_vector<Operand, 4> stack_;
};

}  // namespace

Vector Expression::Evaluate(const FamilyLookup& source) const {
  Machine machine(source);
  for (const Step& step : steps_) std::visit(machine, step);
  return machine.Finish();
}

std::vector<std::string_view> Expression::Families() const {
  std::vector<std::string_view> names;
  names.reserve(steps_.size());
  for (const Step& step : steps_) {
    const auto* select = std::get_if<Select>(&step);
    if (select == nullptr) continue;
    names.emplace_back(select->sample);
    if (const auto [family, part] = SplitSuffix(select->sample); part != Part::kValue) names.push_back(family);
  }
  return names;
}

bool Expression::Reads(std::string_view family, Type type) const {
  return std::ranges::any_of(steps_, [&](const Step& step) {
    const auto* select = std::get_if<Select>(&step);
    return select != nullptr &&
           (select->sample == family || (IsDistribution(type) && SplitSuffix(select->sample).first == family));
  });
}

bool Expression::ReadsTimes() const {
  return std::ranges::any_of(steps_, [](const Step& step) {
    const auto* select = std::get_if<Select>(&step);
    return select != nullptr && select->times;
  });
}

}  // namespace multiproc::query
