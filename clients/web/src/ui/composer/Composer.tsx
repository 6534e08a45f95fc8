// Where a guest writes: to the agent, to everyone, or to one person.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import { AGENT, EVERYONE, type Message, Outbox } from "../../client/outbox";
import { recall, remember } from "../../client/storage";
import type { Visit } from "../../client/visit";
import { asRoomError } from "../../errors";
import { oneLine } from "../../text/visible";
import { useAction } from "../hooks";
import { Icon } from "../Icon";
import { Problem } from "../Text";
import { useFileNames } from "./FileNames";
import { Unconfirmed } from "./Unconfirmed";

const TYPING_GAP_MS = 3000;
// Enter is the only way to start a line on a touch keyboard.
const touch = matchMedia("(pointer: coarse)");

export function Composer({ visit, onSend }: { visit: Visit; onSend(): void }) {
  const { view } = visit;
  const mayPrompt = visit.may(ops.submitPrompt);
  // Kept together, so that a reload cannot turn a private message into a prompt.
  const slot = `unsent.${location.pathname}.${view.me}`;
  const [, savedTo, savedText] = recall(slot, "sessionStorage")?.match(/^(\w+) (.*)$/s) ?? [];
  const [text, setText] = useState(savedText ?? "");
  const [chosen, setTo] = useState(savedTo ?? (mayPrompt ? AGENT : EVERYONE));
  const to = chosen === AGENT && !mayPrompt ? EVERYONE : chosen;
  const [outbox] = useState(() => new Outbox(visit, `${slot}.outbox`));
  const field = useRef<HTMLTextAreaElement>(null);
  const typedAt = useRef(0);
  const { run, busy, problem } = useAction();
  const files = useFileNames(visit, field, to === AGENT, setText);

  useLayoutEffect(
    () => remember(slot, text && `${to} ${text}`, "sessionStorage"),
    [slot, to, text],
  );
  useLayoutEffect(() => {
    if (!touch.matches) field.current?.focus();
  }, []);
  // A new right to prompt is taken up at once, unless that would redirect what is being written.
  useLayoutEffect(() => {
    if (!field.current?.value) setTo(mayPrompt ? AGENT : EVERYONE);
  }, [mayPrompt]);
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
      outbox.send(message).catch((error) => {
        // Only one that surely did not arrive may lose its retry id. Beside newer text it would
        // take that to its own reader.
        const refused = !visit.ending && asRoomError(error).reason !== "unreachable";
        if (refused && field.current?.value === "") edit(message);
        throw error;
      }),
    );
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
    const isPublic = to === AGENT || to === EVERYONE;
    if (!isPublic || visit.trouble || Date.now() - typedAt.current < TYPING_GAP_MS) return;
    typedAt.current = Date.now();
    if (visit.may(ops.signalTyping)) visit.call(ops.signalTyping, {}).catch(() => {});
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.isComposing || files.takes(event) || event.key !== "Enter") return;
    if (event.ctrlKey || event.metaKey || !(event.shiftKey || touch.matches)) send(event);
  }

  const others = [...view.members.values()].filter(
    (x) => x.id !== view.me && x.role !== "device" && !view.passes.has(x.id),
  );
  const isPrivate = to !== AGENT && to !== EVERYONE;
  // Someone who has left stays chosen. Falling back to everyone would publish a private message.
  const people = isPrivate && !view.members.has(to) ? [...others, view.person(to)] : others;
  const hint = isPrivate
    ? "Private, but in the host's log."
    : to === AGENT
      ? "Ask the agent. @ names a file."
      : "Chat. The agent does not see it.";
  return (
    <form class={to === AGENT ? "composer" : "composer chatting"} onSubmit={send}>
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
        placeholder={hint}
        value={text}
        onBlur={files.close}
        {...{ onInput, onKeyDown }}
        {...files.attributes}
      />
      <div class="composer-row">
        <label for="to">To</label>
        <select id="to" value={to} onChange={(event) => setTo(event.currentTarget.value)}>
          {mayPrompt && <option value={AGENT}>Agent</option>}
          <option value={EVERYONE}>Everyone (chat)</option>
          {people.map(({ id, name }) => (
            <option key={id} value={id}>{`Only ${id}: ${oneLine(name)}`}</option>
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
