// Serves one agent, with replies and the time from its parent, and keeps a record of the run.
import { once } from "node:events";
import { importSource } from "../../scripts/import-source.js";

const { startStandIn } = await importSource("src/standin/server.ts");

let now = Number(process.argv[2]);
const record = { firstRequest: null, lastPrompt: "" };

async function script({ body, headers }) {
  record.firstRequest ??= body;
  record.lastPrompt = JSON.stringify(body.messages);
  process.send({ purpose: headers["x-pitwall-purpose"] });
  const [answer] = await once(process, "message");
  now = answer.now;
  return answer.reply;
}

const standIn = await startStandIn({ script, now: () => now, keepBodies: false });
process.on("message", (message) => {
  if (message === "record") process.send({ ...record, bills: standIn.requests.map(({ usage }) => usage) });
});
process.on("disconnect", () => standIn.close());
process.send({ url: standIn.url });
