// Where a guest writes: to the agent in some thread, to everyone, or to one person.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import { EVERYONE, isPrompt, type Message, type Outbox } from "../../client/outbox";
import type { Visit } from "../../client/visit";
import { asRoomError } from "../../errors";
import type { Thread } from "../../room/thread";
import { useAction } from "../hooks";
import { Icon } from "../Icon";
import { go } from "../navigation";
import { Problem } from "../Text";
import { useFileNames } from "./FileNames";
import { hintFor, labelOf, recipients, usualRecipient } from "./recipients";
import { Unconfirmed } from "./Unconfirmed";
import { loadUnsent, saveUnsent, slotOf } from "./unsent";

const TYPING_GAP_MS = 3000;
// Enter is the only way to start a line on a touch keyboard.
const touch = matchMedia("(pointer: coarse)");

interface Props {
  visit: Visit;
  outbox: Outbox;
  /** The conversation that is shown above it, or none for a new thread. Each has its own text. */
  thread?: Thread;
  onSend(): void;
}

export function Composer({ visit, outbox, thread, onSend }: Props) {
  const { view } = visit;
  const usual = usualRecipient(visit, thread);
  const slot = slotOf(view.me, thread?.id);
  const [saved] = useState(() => loadUnsent(slot));
  const [text, setText] = useState(saved?.text ?? "");
  const [chosen, setTo] = useState(saved?.to ?? usual);
  const to = isPrompt(chosen) && !visit.may(ops.submitPrompt) ? EVERYONE : chosen;
  const usualBefore = useRef(usual);
  const field = useRef<HTMLTextAreaElement>(null);
  const typedAt = useRef(0);
  const { run, busy, problem } = useAction();
  const files = useFileNames(visit, field, isPrompt(to), setText);

  useLayoutEffect(() => {
    // Someone who pairs or chats in the main thread goes on doing so when they come back to it.
    const stays = thread === view.main && to !== usual;
    saveUnsent(slot, text || stays ? { to, text } : undefined);
  }, [slot, to, text]);
  useLayoutEffect(() => {
    if (!touch.matches) field.current?.focus();
  }, []);
  // A new right to prompt is taken up at once, unless that would redirect what is being written.
  useLayoutEffect(() => {
    if (usual !== usualBefore.current && !field.current?.value) setTo(usual);
    usualBefore.current = usual;
  }, [usual]);
  useLayoutEffect(() => {
    const [box, form] = [field.current, field.current?.form];
    if (!box || !form) return;
    // If the form shrank while it is measured, the conversation would lose its place.
    form.style.minHeight = `${form.offsetHeight}px`;
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
    form.style.minHeight = "";
  }, [text]);

  function send(event: Event) {
    event.preventDefault();
    if (!text.trim()) return;
    setText("");
    files.close();
    typedAt.current = 0;
    deliver(outbox.add(to, text));
  }

  function deliver(message: Message) {
    onSend();
    void run(() =>
      outbox.send(message).then(
        (threadId) => follow(message, threadId),
        (error) => {
          // Only one that surely did not arrive may lose its retry id. Beside newer text it would
          // take that to its own reader.
          const refused = !visit.ending && asRoomError(error).reason !== "unreachable";
          if (refused && field.current?.value === "") edit(message);
          throw error;
        },
      ),
    );
  }

  /** To where the message went, unless its writer has moved on or is writing the next. */
  function follow(message: Message, threadId: string) {
    if (threadId === thread?.id || field.current?.value !== "") return;
    // The next line of a chat must not become a prompt for having been typed in another place.
    const there = slotOf(view.me, threadId);
    if (!threadId && !loadUnsent(there)?.text) saveUnsent(there, { to: message.to, text: "" });
    go({ threadId });
  }

  function edit(message: Message) {
    outbox.remove(message);
    setText(message.text);
    setTo(message.to);
    if (!touch.matches) field.current?.focus();
  }

  function onInput({ currentTarget }: { currentTarget: HTMLTextAreaElement }) {
    setText(currentTarget.value);
    files.look();
    const isPublic = isPrompt(to) || to === EVERYONE;
    if (!isPublic || visit.trouble || Date.now() - typedAt.current < TYPING_GAP_MS) return;
    typedAt.current = Date.now();
    if (visit.may(ops.signalTyping)) visit.call(ops.signalTyping, {}).catch(() => {});
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.isComposing || files.takes(event) || event.key !== "Enter") return;
    if (event.ctrlKey || event.metaKey || !(event.shiftKey || touch.matches)) send(event);
  }

  return (
    <form class={isPrompt(to) ? "composer" : "composer chatting"} onSubmit={send}>
      <Unconfirmed
        view={view}
        messages={outbox.stuck}
        onSend={deliver}
        onEdit={text ? undefined : edit}
      />
      {files.list}
      <Problem text={problem} />
      <textarea
        ref={field}
        rows={1}
        dir="auto"
        aria-label="Message"
        placeholder={hintFor(to)}
        value={text}
        onBlur={files.close}
        {...{ onInput, onKeyDown }}
        {...files.attributes}
      />
      <div class="composer-row">
        <label for="to">To</label>
        <select id="to" value={to} onChange={(event) => setTo(event.currentTarget.value)}>
          {recipients(visit, thread, to).map((each) => (
            <option key={each} value={each}>
              {labelOf(view, each)}
            </option>
          ))}
        </select>
        <span class="keys">
          {busy ? "Sending" : touch.matches ? "" : "Enter sends. Shift+Enter adds a line."}
        </span>
        <button type="submit" class="primary" aria-label="Send" aria-disabled={!text.trim()}>
          <Icon name="send" />
        </button>
      </div>
    </form>
  );
}
