#pragma once

#include <string>

#include "multiproc/model/labels.h"
#include "multiproc/rules/rules.h"

namespace multiproc::merge {

/// The labels of the row that an entry goes to. `writer` is given for gauges that keep writers apart.
Labels RowLabels(const Labels& stored, Type type, const rules::Policy& policy, const std::string* writer = nullptr);

}  // namespace multiproc::merge
