// A Messages API that answers at once and checks nothing, so that it costs every contender the same.
import { once } from "node:events";
import { createServer } from "node:http";

/**
 * A goal of "Agent NAME takes N turns" gets N shell commands and then a last word.
 * `agents` holds, by NAME, when each of its requests had arrived whole and when its reply left.
 */
export async function startModel(command = "echo hi", onTurn) {
  const agents = new Map();
  const server = createServer({ noDelay: true }, async (request, response) => {
    const chunks = [];
    await once(
      request.on("data", (chunk) => chunks.push(chunk)),
      "end",
    );
    const arrived = performance.now();
    // Only ASCII is looked for, and Latin-1 needs no decoding.
    const body = Buffer.concat(chunks).toString("latin1");
    const [, name, length] = /Agent (\S+) takes (\d+) turns/.exec(body) ?? [];
    // A request without a shell, such as one for a title, is no turn.
    const [, shell] = /"name":"([Bb]ash)"/.exec(body) ?? [];
    if (!name || !shell || !/^\/v1\/messages(\?|$)/.test(request.url)) return response.writeHead(404).end();
    const turns = agents.get(name) ?? agents.set(name, []).get(name);
    const reply = replyOf(
      shell,
      turns.length < Number(length) ? { command } : null,
      `${name}_${turns.length}`,
    );
    onTurn?.(name, turns.length);
    response.writeHead(200, { "content-type": "text/event-stream" });
    turns.push({ arrived, answered: performance.now() });
    turns.last = body;
    response.end(reply);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close: () => server.close().closeAllConnections(),

    /** Throws unless the agent took all its turns and every command printed "hi". */
    turnsOf(name, length) {
      const turns = agents.get(name) ?? [];
      const results = JSON.parse(turns.last ?? '{"messages":[]}')
        .messages.flatMap(({ content }) => content)
        .filter(({ type, content }) => type === "tool_result" && /"hi\b/.test(JSON.stringify(content)));
      if (turns.length !== length + 1 || results.length !== length)
        throw new Error(`${name} ran ${results.length} of ${length} commands, in ${turns.length} requests.`);
      return turns;
    },
  };
}

function replyOf(name, input, id) {
  const usage = { input_tokens: 100, output_tokens: 10 };
  const [block, delta] = input
    ? [
        { type: "tool_use", id: `toolu_${id}`, name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: "Done." },
      ];
  return Object.entries({
    message_start: { message: { id: `msg_${id}`, type: "message", role: "assistant", content: [], usage } },
    content_block_start: { index: 0, content_block: block },
    content_block_delta: { index: 0, delta },
    content_block_stop: { index: 0 },
    message_delta: { delta: { stop_reason: input ? "tool_use" : "end_turn" }, usage },
    message_stop: {},
  })
    .map(([type, event]) => `event: ${type}\ndata: ${JSON.stringify({ type, ...event })}\n\n`)
    .join("");
}
