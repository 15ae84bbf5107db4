#include "multiproc/roster/writer.h"

#include <algorithm>
#include <utility>

#include "multiproc/base/result.h"

namespace multiproc::roster {
namespace {

using enum Evidence;

bool IsOneOf(Evidence evidence, std::initializer_list<Evidence> choices) {
  return std::ranges::find(choices, evidence) != choices.end();
}

bool IsUnprobed(Evidence evidence) { return IsOneOf(evidence, {kNotProbed, kDisabled, kRemote}); }

bool IsStillWritten(Evidence evidence) { return IsOneOf(evidence, {kStillWritten, kStillWrittenWithoutLease}); }

Evidence ByLeaseAlone(const WriterState& writer) {
  if (writer.lease == Lease::kUnsupported) return kNoLeases;
  return writer.lease == Lease::kRefused ? kNoPermission : kLeaseHeld;
}

/// Forgets who held the file, and keeps what is known of its values.
void StartOver(WriterState& writer, Evidence evidence) {
  writer = {.evidence = evidence,
            .has_values = writer.has_values,
            .inherited = writer.inherited,
            .read_since_death = writer.read_since_death};
}

void Identify(WriterState& writer, const NamedHolder& holder) {
  writer.evidence = kProcessHolds;
  writer.process = holder.process;
  writer.was_identified = true;
  writer.scan = ScanNeed::kNone;
  writer.inherited = writer.inherited || holder.taken_over;
}

void Observe(WriterState& writer, const Probed& probe) {
  if (probe.lease == Lease::kFree) StartOver(writer, kLeaseFree);
  const bool is_news = std::exchange(writer.lease, probe.lease) != probe.lease || IsUnprobed(writer.evidence);
  if (probe.lease == Lease::kFree || (probe.holder && probe.holder->process == writer.process)) return;

  const bool lost_process = std::exchange(writer.process, std::nullopt).has_value();
  if (probe.holder) {
    Identify(writer, *probe.holder);
    writer.opened = false;
  } else if (lost_process && (!writer.opened || probe.never_closed) && !probe.forks_go_on) {
    // If it ended without a close, a child has its descriptor. That is evidence enough until a scan has seen who.
    writer.evidence = kProcessEnded;
    writer.scan = ScanNeed::kWanted;
  } else if (lost_process || is_news) {
    writer.evidence = ByLeaseAlone(writer);
    writer.scan = probe.id_is_number || !IsAnswer(probe.lease) ? ScanNeed::kWanted : ScanNeed::kNone;
  } else if (writer.evidence == kOtherProcessHolds && !IsAnswer(probe.lease)) {
    // That process may just have closed the file, and only a scan can tell.
    writer.scan = ScanNeed::kWanted;
  }
}

void Observe(WriterState& writer, const ProbeSkipped& skipped) {
  CHECK(IsOneOf(skipped.reason, {kDisabled, kRemote, kArchive}));
  StartOver(writer, skipped.reason);
}

void Observe(WriterState& writer, const Opened& /*opened*/) { writer.opened = true; }

void Observe(WriterState& writer, const IdChanged& /*changed*/) { StartOver(writer, kNotProbed); }

void Observe(WriterState& writer, const ValuesRead& read) {
  writer.has_values = read.any;
  if (read.changed) writer.inherited = false;
  // An idle child, which is what usually keeps a dead writer's file open, never writes.
  if (read.changed && writer.read_since_death && writer.is_presumed_dead()) {
    writer.evidence = IsAnswer(writer.lease) ? kStillWritten : kStillWrittenWithoutLease;
    writer.scan = ScanNeed::kWanted;
  }
  writer.read_since_death = writer.liveness() == Liveness::kDead;
}

void Observe(WriterState& writer, const Doubted& /*doubted*/) {
  const bool is_certain = IsOneOf(writer.evidence, {kProcessHolds, kSuccessorHolds, kLeaseFree, kArchive});
  if (writer.scan == ScanNeed::kNone && !is_certain && !IsUnprobed(writer.evidence)) writer.scan = ScanNeed::kWanted;
}

void Observe(WriterState& writer, const ScanRequested& request) {
  CHECK(writer.scan == ScanNeed::kWanted);
  writer.scan = ScanNeed::kAwaited;
  writer.awaited_scan = request.number;
  writer.opened = false;
}

void Observe(WriterState& writer, const Scanned& scan) {
  // An earlier scan may have missed the very process that raised the question.
  if (writer.scan != ScanNeed::kAwaited || scan.number < writer.awaited_scan) return;
  writer.scan = ScanNeed::kNone;
  if (scan.holder) {
    Identify(writer, *scan.holder);
  } else if (IsStillWritten(writer.evidence)) {
    return;
  } else if (scan.successor && scan.id_is_pid) {
    writer.evidence = kSuccessorHolds;
    writer.process = scan.successor;
  } else if (scan.held) {
    writer.evidence = scan.id_is_pid ? kOnlyChildrenHold : kOtherProcessHolds;
  } else if ((scan.complete || writer.was_identified) && !IsAnswer(writer.lease)) {
    writer.evidence = kNobodyHolds;
  } else if (!writer.is_presumed_dead()) {
    writer.evidence = ByLeaseAlone(writer);
  }
}

}  // namespace

bool WriterState::is_presumed_dead() const {
  return IsOneOf(evidence, {kProcessEnded, kOnlyChildrenHold, kNobodyHolds});
}

WriterState Next(const WriterState& writer, const WriterEvent& event) {
  WriterState next = writer;
  std::visit([&](const auto& observation) { Observe(next, observation); }, event);
  if (next.evidence != writer.evidence && writer.liveness() == Liveness::kDead && next.liveness() != Liveness::kDead) {
    // A new writer has taken up the shard, unless the old one has turned out to be at work.
    next.inherited = next.has_values && !IsStillWritten(next.evidence) && next.evidence != kSuccessorHolds;
    next.read_since_death = false;
  }
  next.taken_over = next.inherited || (writer.taken_over && next.liveness() != Liveness::kDead);
  CHECK(next.process.has_value() == IsOneOf(next.evidence, {kProcessHolds, kSuccessorHolds}));
  CHECK(!next.process || next.scan == ScanNeed::kNone);
  return next;
}

}  // namespace multiproc::roster
