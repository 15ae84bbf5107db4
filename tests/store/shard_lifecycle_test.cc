#include "multiproc/store/shard_lifecycle.h"

#include <array>

#include <gtest/gtest.h>

namespace multiproc::store {
namespace {

TEST(ShardLifecycle, EveryStateAndEvent) {
  using enum ShardState;
  using enum ShardAction;
  using Step = std::optional<ShardStep>;
  const auto to = [](ShardState next, ShardAction action = kNone) { return Step({next, action}); };
  const Step never;
  const Step drop = to(kSuperseded, kDropEntries);
  // clang-format off
  const std::vector<std::pair<ShardState, std::array<Step, 8>>> table = {
  //                 opened             changed        unlinked       found open                found closed              outgrown                sealed           unsealed
    {kNew,          {to(kNew),          to(kNew),      to(kNew),      to(kActive, kReadWhole),  to(kFrozen, kReadWhole),  never,                  drop,            to(kNew)}},
    {kChanged,      {to(kChanged),      to(kChanged),  to(kReplaced), to(kActive, kReadWhole),  to(kFrozen, kReadWhole),  never,                  drop,            to(kChanged)}},
    {kReplaced,     {to(kReplaced),     to(kReplaced), to(kReplaced), to(kActive, kReadAfresh), to(kFrozen, kReadAfresh), never,                  drop,            to(kReplaced)}},
    {kActive,       {to(kActiveOpened), to(kChanged),  to(kReplaced), to(kActive),              to(kFrozen, kReadRest),   to(kActive, kReadRest), drop,            to(kActive)}},
    {kActiveOpened, {to(kActiveOpened), to(kChanged),  to(kReplaced), to(kActive),              to(kFrozen, kReadRest),   never,                  drop,            to(kActiveOpened)}},
    {kFrozen,       {to(kFrozenOpened), to(kChanged),  to(kReplaced), never,                    never,                    never,                  drop,            to(kFrozen)}},
    {kFrozenOpened, {to(kFrozenOpened), to(kChanged),  to(kReplaced), to(kActive),              to(kFrozen),              never,                  drop,            to(kFrozenOpened)}},
    {kSuperseded,   {to(kSuperseded),   to(kChanged),  to(kReplaced), never,                    never,                    never,                  to(kSuperseded), to(kChanged)}},
  };
  // clang-format on
  for (const auto& [state, steps] : table) {
    for (std::size_t event = 0; event < steps.size(); ++event) {
      EXPECT_EQ(NextStep(state, static_cast<ShardEvent>(event)), steps[event])
          << "state " << static_cast<int>(state) << ", event " << event;
    }
    const bool is_probed = state == kActive || NeedsReading(state) || NeedsProbe(state);
    EXPECT_EQ(NextStep(state, ShardEvent::kFoundOpen).has_value(), is_probed);
  }
}

}  // namespace
}  // namespace multiproc::store
