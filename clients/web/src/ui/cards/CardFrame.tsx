// What every card has: a heading, a countdown, a body that is read to its end, and the answers.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Visit } from "../../client/visit";
import type { Answer, Card, RoomView } from "../../room/view";
import { countdown } from "../../text/countdown";
import { oneLine } from "../../text/visible";
import { useAction, useNow } from "../hooks";
import { go } from "../navigation";
import { Problem } from "../Text";
import { AnswerButton } from "./AnswerButton";
import { CardBody } from "./CardBody";

// On a small page, an open card would leave someone who only watches no conversation.
const small = matchMedia("(max-width: 40rem), (max-height: 40rem)");

export function CardFrame({ visit, card }: { visit: Visit; card: Card }) {
  const answers = visit.may(card.operation);
  const heading = oneLine(card.heading.charAt(0).toUpperCase() + card.heading.slice(1));
  const [reason, setReason] = useState("");
  const [network, setNetwork] = useState(false);
  const body = useRef<HTMLDivElement>(null);
  const [read, setRead] = useState(false);
  const [folded, setFolded] = useState(!answers && small.matches);
  const { run, busy, problem } = useAction();
  useLayoutEffect(() => {
    const box = body.current;
    if (!box) return;
    const look = () => {
      if (box.scrollHeight - box.scrollTop - box.clientHeight < 12) setRead(true);
    };
    const sizes = new ResizeObserver(look);
    sizes.observe(box);
    box.onscroll = look;
    look();
    return () => sizes.disconnect();
  }, []);
  const readOn = () => body.current?.scrollBy({ top: body.current.clientHeight * 0.85 });
  // A lasting yes has its row from the start. Appearing later, it would cover the end of the card.
  const offered = card.answers.filter((answer) => read || !answer.yes || answer.lasting);
  const plainYes = offered.filter((answer) => answer.yes && !answer.lasting).at(-1);
  const send = ({ yes, request }: Answer) => {
    const extra = yes ? card.offersNetwork && { network } : card.takesReason && { reason };
    return visit.call(card.operation, { ...request, ...extra, [card.idField]: card.id });
  };
  return (
    <section
      class={`card ${card.isRed ? "red" : ""} ${answers ? "" : "watched"}`}
      aria-label="Card"
    >
      <div class="card-head">
        <h2>{heading}</h2>
        <Countdown until={card.expiresAt} />
        {!answers && (
          <button
            type="button"
            class="link"
            aria-expanded={!folded}
            onClick={() => setFolded(!folded)}
          >
            {folded ? "Show" : "Hide"}
          </button>
        )}
      </div>
      <div class="card-body" ref={body} tabIndex={0} hidden={folded}>
        {answers && <Whence view={visit.view} card={card} />}
        <CardBody card={card} answers={answers} />
      </div>
      {answers && (
        <div class="card-foot">
          {card.offersNetwork && (
            <label class="check">
              <input type="checkbox" checked={network} onChange={() => setNetwork(!network)} />
              Give it the network, this once
            </label>
          )}
          {card.takesReason && (
            <input
              aria-label="Reason for a refusal"
              placeholder="If you refuse, say why"
              maxLength={1000}
              value={reason}
              onInput={(event) => setReason(event.currentTarget.value)}
            />
          )}
          <Problem text={problem} />
          <div class="answers">
            {offered.map((answer) => (
              <AnswerButton
                key={answer.label}
                class={answer.lasting ? "lasting" : answer === plainYes ? "primary" : ""}
                disabled={busy || Boolean(answer.yes && !read)}
                onAnswer={() => run(() => send(answer))}
              >
                {answer.label}
              </AnswerButton>
            ))}
            {offered.length < card.answers.length && (
              <button type="button" onClick={readOn}>
                Read on
              </button>
            )}
          </div>
        </div>
      )}
    </section>
  );
}

/** Which thread asks, since that says whether a yes acts on the workspace or on a copy. */
function Whence({ view, card }: { view: RoomView; card: Card }) {
  const { id, title } = view.thread(card.threadId);
  if (!id && !(card.stopsRun && view.threads.size)) return null;
  return (
    <p class="whence">
      <button type="button" class="link" onClick={() => go({ threadId: id })}>
        {id ? `Thread ${id}` : "Main thread"}
      </button>
      <bdi class="gist">{id ? oneLine(title) : "on your live files"}</bdi>
    </p>
  );
}

function Countdown({ until }: { until: number }) {
  return (
    <span role="timer" aria-label="Time left" title="Unanswered, it lapses as a refusal.">
      {countdown(until - useNow())}
    </span>
  );
}
