"""The import link: a chat service offers text, and the host answers."""

import hashlib

from moothall.cancellation import race
from moothall.checkpoint.caller import Caller
from moothall.v1 import events_pb2 as ev
from moothall.v1 import offer_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room.outside import imports

WAIT_SECONDS = 15
"""Less than a client keeps trying one call for."""
_STATES = {
    ev.ANSWER_UNSPECIFIED: rpc.OFFER_STATE_WAITING,
    ev.ANSWER_ALLOWED: rpc.OFFER_STATE_ACCEPTED,
}


class ImportHandlers(Handlers):
    """The operation `import.offer`."""

    async def offer_import(
        self, caller: Caller, request: rpc.OfferImportRequest
    ) -> rpc.OfferImportResponse:
        offer_id = request.offer_id or self._offer(caller, request)

        async def answered() -> None:
            if self._state.cards.get(ev.ImportOffered, offer_id):
                await self._room.next_event(lambda x: x.import_decided.offer_id == offer_id)

        if not imports.answer_to(self._state, offer_id, caller.id) and request.wait_seconds:
            await race(answered(), self._room.clock.sleep(min(request.wait_seconds, WAIT_SECONDS)))
        self._state.people.member(caller.id)
        answer = imports.answer_to(self._state, offer_id, caller.id)
        state = _STATES.get(answer, rpc.OFFER_STATE_REFUSED)
        return rpc.OfferImportResponse(
            offer_id=offer_id, state=state, lapsed=answer == ev.ANSWER_LAPSED
        )

    def _offer(self, caller: Caller, request: rpc.OfferImportRequest) -> str:
        state, text, now = self._state, request.text.strip(), self._now()
        # Of the text as it came: if redacted texts were compared, a match would confirm a guess at
        # a secret. It is keyed, so that the log gives no way to try such guesses either.
        digest = self._room.identity.derive(f"offer {hashlib.sha256(text.encode()).hexdigest()}")
        made = self._once(caller, request, imports.offer, text, digest, caller.id, now)
        if made:
            return made[0].import_offered.offer_id
        return imports.standing(state, digest, caller.id)
