import { execFile } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";

// `npm run test:live`, pointed at the stand-in: this proves the checks, and nothing about the service.

const live = (env, ...args) =>
  new Promise((resolve) =>
    execFile(
      process.execPath,
      [assetPath("scripts", "live.js"), ...args],
      { env: { PATH: process.env.PATH, PITWALL_SANDBOX: "bubblewrap", ...env } },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, said: stdout + stderr }),
    ),
  );

async function against(script, provider = "anthropic", ...args) {
  const standIn = await startStandIn({ provider, script: (request) => pong(request) ?? script(request) });
  onTestFinished(() => standIn.close());
  return live(standIn.env, "--provider", provider, ...args);
}

const pong = ({ headers }) =>
  headers["x-pitwall-purpose"] === "doctor" ? call("ping", { word: "pitwall" }) : null;

function capable({ headers, heard }) {
  if (headers["x-pitwall-purpose"] === "summary") return say("sum.sh is fixed.");
  if (heard.includes("Now fix product.sh")) return bash("sed -i 's/-/*/' product.sh");
  return heard.includes("Fix sum.sh") ? bash("sed -i 's/-/+/' sum.sh") : say("8");
}

test.for([
  [[], "Set ANTHROPIC_API_KEY"],
  [["--provider", "openai"], "Set OPENAI_API_KEY"],
  [["--provider", "openai-compatible"], "Give --model"],
  [["--provider", "acme"], "is one of: anthropic,"],
])("with %j and no key, it says what it needs", async ([args, need]) => {
  expect(await live({}, ...args)).toEqual({ code: 2, said: expect.stringContaining(need) });
});

test.for([
  ["anthropic", 11],
  ["openai", 6],
  ["openai-compatible", 6, "--model", "local-model"],
])("every check passes on %s, if it behaves as assumed", async ([provider, count, ...args]) => {
  const { code, said } = await against(capable, provider, ...args);
  expect(said).toContain(`${count} passed, 0 failed`);
  expect(code).toBe(0);
});

test("a service that signs nothing, gives no summary and fixes nothing fails those checks", async () => {
  const { code, said } = await against(({ headers }) => ({
    blocks: headers["x-pitwall-purpose"] === "summary" ? [] : [{ type: "text", text: "8" }],
  }));
  expect(said.match(/(?<=^FAIL {2}).*/gm)).toEqual([
    "thinking comes signed",
    "thinking is refused once an earlier message is edited",
    "the task is done, and its check has passed",
    "compaction gets a summary on the cached prefix",
  ]);
  expect(code).toBe(1);
});
