#pragma once

#include <map>
#include <string>
#include <vector>

#include "multiproc/query/view_definition.h"

namespace multiproc::query {

/// Computes one view again and again, and keeps each layout for as long as its labels stay. For one thread at a time.
class ViewEvaluator {
 public:
  struct ViewInput {
    FamilyLookup source;
    const Labels& constants;  ///< The configuration's. They override a label's default, and nothing else.
    bool is_service = true;   ///< As opposed to one of several ranks.
  };

  /// The tables are in order of name, and last until the next call. Fails if a label could have several values.
  Result<Tables> Evaluate(const ViewDefinition& definition, const ViewInput& input);

 private:
  struct Kept {
    SharedLayout layout;
    std::vector<double> values;
  };

  std::map<std::string, Kept> kept_;
  std::vector<Table> tables_;
};

}  // namespace multiproc::query
