"""Prints a record's figures, and the verdict."""

from collections import Counter
from pathlib import Path
from statistics import median

from bench.soak.checks import CHECKS, VICTIMS, growth, judged, more_files
from bench.soak.record import Record
from moothall.v1 import events_pb2 as ev

_FAULTS_SHOWN = 10


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items())) or "none"


def print_figures(record: Record) -> None:
    rooms, kept = record.rooms.values(), record.directory
    calls = [call for room in rooms for call in room.calls]
    log = [event for room in rooms for event in room.log]
    readers = [reader for room in rooms for reader in room.readers]
    runs = Counter(each.run_finished.outcome for each in log)
    tools = Counter(each.tool_finished.outcome for each in log)
    print(f"""
Busy for:       {record.seconds / 60:.1f} minutes
Acknowledged:   {_listed(Counter(each.kind for each in calls if each.acknowledged))}
Unacknowledged: {_listed(Counter(each.kind for each in calls if not each.acknowledged))}
Errors:         {_listed(record.errors)}
Events:         {len(log):,} logged, {sum(len(each.events) for each in readers):,} held by \
{len(readers):,} guests
Runs:           {runs[ev.RUN_OUTCOME_COMPLETED]:,} completed, \
{runs[ev.RUN_OUTCOME_INTERRUPTED]} interrupted
Commands:       {sum(len(room.trace) for room in rooms):,} ran, \
{tools[ev.TOOL_OUTCOME_REFUSED]} refused, {tools[ev.TOOL_OUTCOME_INTERRUPTED]} interrupted
Directory:      {kept.writes:,} writes, {len(kept.listing_reads):,} listings read back
Connections:    {_listed(record.connections)}, since each node's last kill

Killed     Times  Seconds to start, median  Then until all were back, median  worst""")
    for service in VICTIMS:
        if kills := [each for each in record.kills if each.service == service]:
            start, back = [x.start_seconds for x in kills], [x.back_seconds for x in kills]
            print(
                f"{service:<10} {len(kills):>5} {median(start):>25.1f}",
                f"{median(back):>33.1f} {max(back):>6.1f}",
            )
    print("\nService    Minutes judged  MiB at first  at last  a minute  Open files  more")
    for service, whole in sorted(record.samples.items()):
        samples = judged(whole)
        print(
            f"{service:<10} {(samples[-1].seconds - samples[0].seconds) / 60:>14.1f}",
            f"{samples[0].mebibytes:>13.1f} {samples[-1].mebibytes:>8.1f}",
            f"{growth(samples):>+9.2f} {samples[-1].files:>11}",
            f"{more_files(samples):>+5}",
        )
    print()


def save_samples(record: Record, path: Path) -> None:
    rows = [
        f"{service},{each.seconds:.0f},{each.mebibytes:.2f},{each.files}"
        for service, samples in record.samples.items()
        for each in samples
    ]
    path.write_text("\n".join(["service,seconds,mebibytes,files", *rows, ""]))


def print_verdict(record: Record) -> bool:
    """Says whether every check passed."""
    verdicts = {claim: list(check(record)) for claim, check in CHECKS.items()}
    for claim, faults in verdicts.items():
        print(f"{'FAILED' if faults else 'ok':<7}{claim}")
        for fault in faults[:_FAULTS_SHOWN]:
            print(f"         {fault}")
        if faults[_FAULTS_SHOWN:]:
            print(f"         and {len(faults) - _FAULTS_SHOWN:,} more")
    return not any(verdicts.values())
