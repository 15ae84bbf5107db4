#include "multiproc/report/families.h"

#include <map>

namespace multiproc::report {

json::object DescribeTable(const TableLayout& table) {
  return {{"name", table.name}, {"type", ToString(table.type)}, {"help", table.help}, {"series", table.cells}};
}

json::value FamilyList(const service::Reading& reading, service::Views& views) {
  struct Listed {
    const TableLayout* table;
    bool is_served;
  };
  std::map<std::pair<std::string_view, Type>, Listed> by_name;
  for (const merge::ViewFamily* family : views.Plan(reading, {}).families())
    by_name.try_emplace({family->layout().name, family->layout().type}, Listed{&family->layout(), true});
  for (const merge::MergedRank& rank : reading.ranks) {
    for (const merge::RankFamily& family : rank.plan->families)
      by_name.try_emplace({family.name(), family.type()}, Listed{family.layout.get(), false});
  }
  json::array families;
  families.reserve(by_name.size());
  for (const auto& [name, listed] : by_name) {
    json::object family = DescribeTable(*listed.table);
    if (!listed.is_served) family["series"] = nullptr;
    families.push_back(std::move(family));
  }
  json::object list;
  list["families"] = std::move(families);
  return list;
}

}  // namespace multiproc::report
