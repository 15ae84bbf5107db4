#pragma once

#include "multiproc/report/json.h"
#include "multiproc/service/views.h"

namespace multiproc::report {

/// Every family that the shards have, served or not, in order of name. The reading must have succeeded.
json::value FamilyList(const service::Reading& reading, service::Views& views);

/// A family's name, type, help and number of series.
json::object DescribeTable(const TableLayout& table);

}  // namespace multiproc::report
