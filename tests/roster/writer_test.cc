#include "multiproc/roster/writer.h"

#include <random>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace multiproc::roster {
namespace {

using enum Evidence;
using Events = std::vector<WriterEvent>;

constexpr NamedHolder kOwner{{.pid = 7, .start_ticks = 100}};
constexpr NamedHolder kHeir{{.pid = 7, .start_ticks = 900}, true};

constexpr Probed kFree{.lease = Lease::kFree, .id_is_number = true};
constexpr Probed kHeld{.lease = Lease::kHeld, .id_is_number = true};
constexpr Probed kNeverClosed{.lease = Lease::kHeld, .id_is_number = true, .never_closed = true};
constexpr Probed kForksGoOn{.lease = Lease::kHeld, .id_is_number = true, .forks_go_on = true};
constexpr Probed kHeldByOwner{Lease::kHeld, true, kOwner};
constexpr Probed kRefused{.lease = Lease::kRefused, .id_is_number = true};
constexpr Probed kOwnerWithoutLease{Lease::kRefused, true, kOwner};
constexpr ScanRequested kAsk{5};
constexpr ValuesRead kStill{.any = true};
constexpr ValuesRead kWritten{.any = true, .changed = true};

WriterState After(const Events& events) {
  WriterState writer;
  for (const WriterEvent& event : events) writer = Next(writer, event);
  return writer;
}

TEST(WriterState, Transitions) {
  struct Case {
    const char* story;
    Events events;
    Evidence evidence;
    ScanNeed scan = ScanNeed::kNone;
  };
  const Scanned by_children{.number = 5, .held = true, .complete = true, .id_is_pid = true};
  const Scanned by_daemon{.number = 5, .held = true, .id_is_pid = true, .successor = host::Identity{.pid = 8}};
  const Scanned by_nobody{.number = 5, .complete = true};
  const std::vector<Case> cases = {
      {"never seen", {}, kNotProbed},
      {"closed", {kFree}, kLeaseFree},
      {"held, under a name that is no pid", {Probed{Lease::kHeld}}, kLeaseHeld},
      {"held by its own process", {kHeldByOwner}, kProcessHolds},
      {"held, but not by that pid as we see it", {kHeld}, kLeaseHeld, ScanNeed::kWanted},
      {"a scan is under way", {kHeld, kAsk}, kLeaseHeld, ScanNeed::kAwaited},
      {"found in another namespace", {kHeld, kAsk, Scanned{5, kOwner, true}}, kProcessHolds},
      {"an older scan proves nothing", {kHeld, ScanRequested{6}, by_children}, kLeaseHeld, ScanNeed::kAwaited},
      {"a scan that nobody asked for", {kHeldByOwner, by_children}, kProcessHolds},
      {"a scan cannot see who holds the lease", {kHeld, kAsk, by_nobody}, kLeaseHeld},
      {"only children hold it", {kHeld, kAsk, by_children}, kOnlyChildrenHold},
      {"ids may not be pids here", {kHeld, kAsk, Scanned{.number = 5, .held = true}}, kOtherProcessHolds},
      {"its process exits", {kHeldByOwner, kFree}, kLeaseFree},
      {"its process exits and leaves a child", {kHeldByOwner, kHeld}, kProcessEnded, ScanNeed::kWanted},
      {"it became a daemon", {kHeldByOwner, kHeld, kAsk, by_daemon}, kSuccessorHolds},
      {"the daemon ends too", {kHeldByOwner, kHeld, kAsk, by_daemon, kHeld}, kProcessEnded, ScanNeed::kWanted},
      {"its forks still write", {kHeldByOwner, kForksGoOn}, kLeaseHeld, ScanNeed::kWanted},
      {"the same, and a collector opened it", {kHeldByOwner, Opened{}, kNeverClosed}, kProcessEnded, ScanNeed::kWanted},
      {"or was it a successor", {kHeldByOwner, Opened{}, kNeverClosed, kAsk, Scanned{5, kHeir, true}}, kProcessHolds},
      {"its process closed it, and someone opened it", {kHeldByOwner, Opened{}, kHeld}, kLeaseHeld, ScanNeed::kWanted},
      {"its last writes come in", {kHeldByOwner, kHeld, kWritten}, kProcessEnded, ScanNeed::kWanted},
      {"a write overturns /proc", {kHeldByOwner, kHeld, kStill, kWritten}, kStillWritten, ScanNeed::kWanted},
      {"and no scan overturns a write", {kHeldByOwner, kHeld, kStill, kWritten, kAsk, by_children}, kStillWritten},
      {"no lease", {kRefused}, kNoPermission, ScanNeed::kWanted},
      {"no lease, and part of /proc is hidden", {kRefused, kAsk, Scanned{.number = 5}}, kNoPermission},
      {"but its process was seen", {kOwnerWithoutLease, Opened{}, kRefused, kAsk, Scanned{.number = 5}}, kNobodyHolds},
      {"and has an heir", {kOwnerWithoutLease, Opened{}, kRefused, kAsk, Scanned{5, kHeir, true}}, kProcessHolds},
      {"or it was under another id",
       {kOwnerWithoutLease, IdChanged{}, kRefused, kAsk, Scanned{.number = 5}},
       kNoPermission},
      {"no lease, and nobody holds it", {kRefused, kAsk, by_nobody}, kNobodyHolds},
      {"but it is written",
       {kRefused, kAsk, by_nobody, kStill, kWritten},
       kStillWrittenWithoutLease,
       ScanNeed::kWanted},
      {"a doubt about a scan", {kHeld, kAsk, by_children, Doubted{}}, kOnlyChildrenHold, ScanNeed::kWanted},
      {"a doubt about a lease", {kFree, Doubted{}}, kLeaseFree},
      {"renamed", {kHeldByOwner, IdChanged{}}, kNotProbed},
      {"liveness is turned off", {kHeld, ProbeSkipped{kDisabled}}, kDisabled},
      {"an archive", {ProbeSkipped{kArchive}, Doubted{}}, kArchive},
  };
  for (const Case& one : cases) {
    const WriterState writer = After(one.events);
    EXPECT_EQ(writer.evidence, one.evidence) << one.story << ": " << Describe(writer.evidence);
    EXPECT_EQ(writer.scan, one.scan) << one.story;
  }
}

TEST(WriterState, ValuesAreInheritedUntilTheNewWriterChangesOne) {
  EXPECT_FALSE(After({kHeldByOwner, kStill}).inherited);
  EXPECT_TRUE(After({Probed{Lease::kHeld, true, kHeir}, kStill}).inherited);
  EXPECT_TRUE(After({kFree, kStill, Probed{Lease::kHeld}, kStill}).inherited);
  EXPECT_FALSE(After({kFree, kStill, Probed{Lease::kHeld}, kWritten}).inherited);
  EXPECT_FALSE(After({kFree, ValuesRead{}, Probed{Lease::kHeld}}).inherited);
}

RC_GTEST_PROP(WriterState, NoHistoryOverrulesAFreeLeaseOrItsOwnProcess, (unsigned seed)) {
  std::mt19937 random(seed);
  const auto flip = [&] { return random() % 2 == 0; };
  WriterState writer;
  for (std::uint64_t step = 0; step < 100; ++step) {
    const std::optional<NamedHolder> holder = flip() ? std::optional(flip() ? kOwner : kHeir) : std::nullopt;
    const Events events = {Probed{static_cast<Lease>(random() % 3), flip(), holder, flip()},
                           ProbeSkipped{kRemote},
                           Opened{},
                           IdChanged{},
                           ValuesRead{flip(), flip()},
                           Doubted{},
                           writer.scan == ScanNeed::kWanted ? WriterEvent(ScanRequested{step}) : Opened{},
                           Scanned{step, holder, flip(), flip(), flip()}};
    writer = Next(writer, events[random() % events.size()]);
    RC_ASSERT(Next(writer, kFree).liveness() == Liveness::kDead);
    RC_ASSERT(Next(writer, kHeldByOwner).liveness() == Liveness::kAlive);
  }
}

}  // namespace
}  // namespace multiproc::roster
