import { execFile } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { bash, say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";

// `npm run test:live`, pointed at the stand-in: this proves the checks, and nothing about the service.

const live = (env) =>
  new Promise((resolve) =>
    execFile(
      process.execPath,
      [assetPath("scripts", "live.js")],
      { env: { PATH: process.env.PATH, PITWALL_SANDBOX: "bubblewrap", ...env } },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, said: stdout + stderr }),
    ),
  );

async function against(script) {
  const standIn = await startStandIn({ script });
  onTestFinished(() => standIn.close());
  return live({ ANTHROPIC_API_KEY: "sk-of-the-stand-in", ANTHROPIC_BASE_URL: standIn.url });
}

test("without a key, it says what it needs", async () => {
  expect(await live({})).toEqual({ code: 2, said: expect.stringContaining("Set ANTHROPIC_API_KEY") });
});

test("every check passes on a service that behaves as assumed", async () => {
  const { code, said } = await against(({ headers, heard }) => {
    if (headers["x-pitwall-purpose"] === "summary") return say("sum.sh is fixed.");
    if (heard.includes("Now fix product.sh")) return bash("sed -i 's/-/*/' product.sh");
    return heard.includes("Fix sum.sh") ? bash("sed -i 's/-/+/' sum.sh") : say("8");
  });
  expect(said).toContain("10 passed, 0 failed");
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
