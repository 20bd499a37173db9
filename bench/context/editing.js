// The other way to stay in a window: one conversation, whose oldest tool output is cleared in place.
import { importSource } from "../../scripts/import-source.js";
import { TURN_MS } from "./workload.js";

const { MessagesService, countTokens } = await importSource(
  "src/standin/service.ts",
  "src/standin/prompt.ts",
);

const CLEARED = "[cleared]";
/** The latest outputs are what the agent works from. */
const KEPT_WHOLE = 5;
const CACHED = { cache_control: { type: "ephemeral" } };

/** Replays `turns`, cutting history down to `target` tokens whenever it passes `limit`. Returns the bills. */
export async function costOfEditing({ firstRequest, turns }, limit, target) {
  let turn = 0;
  const service = new MessagesService({ script: () => turns[turn].reply, now: () => turn * TURN_MS });
  const blocks = firstRequest.messages[0].content.map(({ type, text }) => ({ type, text }));
  const opening = { role: "user", content: blocks.with(-1, { ...blocks.at(-1), ...CACHED }) };
  const history = [];
  const bills = [];

  for (; turn < turns.length; turn++) {
    const request = { ...firstRequest, messages: [opening, ...messagesOf(history)] };
    const { usage, outputs } = await service.create(request, {}, new AbortController().signal);
    bills.push(usage);
    let tokens = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
    if (tokens > limit) throw new Error(`The replay sent ${tokens} tokens.`);

    const { output } = turns[turn];
    if (output === undefined) break;
    // An edit voids the signatures after it, so thinking is not sent back.
    const said = outputs.filter(({ block }) => block.type !== "thinking");
    const call = said.at(-1).block.id;
    const ownTokens = said.reduce((sum, part) => sum + part.tokens, countTokens(call));
    history.push({ said: said.map(({ block }) => block), call, output, ownTokens });
    tokens += ownTokens + countTokens(output);
    if (tokens > limit) shrink(history, tokens - target);
  }
  return bills;
}

/** Clears the oldest outputs. Once the calls alone are too many, the oldest turns go as well. */
function shrink(history, excess) {
  for (const old of history.slice(0, -KEPT_WHOLE)) {
    if (excess <= 0) return;
    excess -= countTokens(old.output) - countTokens(CLEARED);
    old.output = CLEARED;
  }
  while (excess > 0) {
    const { ownTokens, output } = history.shift();
    excess -= ownTokens + countTokens(output);
  }
}

/** A breakpoint on the last cleared output keeps all before the next edit in the cache. */
function messagesOf(history) {
  const marked = [history.findLast(({ output }) => output === CLEARED), history.at(-1)];
  return history.flatMap((turn) => {
    const result = { type: "tool_result", tool_use_id: turn.call, content: turn.output };
    return [
      { role: "assistant", content: turn.said },
      { role: "user", content: [{ ...result, ...(marked.includes(turn) && CACHED) }] },
    ];
  });
}
