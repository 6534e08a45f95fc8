"""How much of an event a record keeps: all of it, or enough to be brief."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import TypeVar

from moothall.v1.proposal_pb2 import ProposalOpened
from moothall.v1.record_pb2 import Act, ProposalRecord, RunRecord
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone

_T = TypeVar("_T")
_BRIEF_CHARACTERS = 300
_BRIEF_ITEMS = 50


@dataclass(frozen=True)
class Detail:
    """Shortens the parts of a record, if it is to be small enough for hostd to keep and to send."""

    is_brief: bool

    def text(self, text: str) -> str:
        is_cut = self.is_brief and len(text) > _BRIEF_CHARACTERS
        return f"{text[:_BRIEF_CHARACTERS]}... ({len(text):,} characters)" if is_cut else text

    def items(self, items: Sequence[_T]) -> list[_T]:
        return list(items[:_BRIEF_ITEMS] if self.is_brief else items)

    def is_full(self, items: Sized) -> bool:
        return self.is_brief and len(items) >= _BRIEF_ITEMS

    def proposal(self, opened: ProposalOpened) -> ProposalOpened:
        kept = ProposalOpened()
        kept.CopyFrom(opened)
        if self.is_brief:
            del kept.files[_BRIEF_ITEMS:]
            kept.ClearField("left_out")
            kept.summary = self.text(opened.summary)
            if opened.check.output:
                kept.check.output = opened.check.output[-_BRIEF_CHARACTERS:]
        return kept

    def note_change(
        self, record: RunRecord | ProposalRecord, body: RunChanged | RunUndone | RunRedone, act: Act
    ) -> None:
        """What a run or an applied proposal changed in the workspace, or its undo or redo."""
        count = body.file_count
        match body:
            case RunChanged() if self.is_brief:
                files = self.items(body.files)
                record.changed.CopyFrom(
                    RunChanged(
                        files=files, file_count=count, problem=body.problem, doubt=body.doubt
                    )
                )
            case RunChanged():
                record.changed.CopyFrom(body)
            case RunUndone():
                record.undid.CopyFrom(act)
                record.undone.CopyFrom(RunUndone(file_count=count) if self.is_brief else body)
                record.ClearField("redid")
                record.ClearField("redone")
            case RunRedone():
                record.redid.CopyFrom(act)
                record.redone.CopyFrom(RunRedone(file_count=count) if self.is_brief else body)
