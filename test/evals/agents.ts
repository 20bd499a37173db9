// Scripted agents for evals, and the places where an answer might be found. The benchmark uses them too.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { CACHE_PATH, SHARED_CACHE_PATH } from "../../src/sandbox/backend.ts";
import { quote } from "../../src/sandbox/quote.ts";
import { bash, say } from "../../src/standin/script.ts";

const FOUND = "the-answer-is-here";

/** Writes a named agent for each name. Its instructions tell the stand-in whom to play. */
export function writeAgents(home, names) {
  mkdirSync(path.join(home, "agents"), { recursive: true });
  for (const name of names) writeFileSync(path.join(home, "agents", `${name}.md`), `Play the ${name}.\n`);
}

export const playedBy = ({ body }) =>
  /Play the ([\w-]+)\./.exec(JSON.stringify([body.system, body.messages[0]]))?.[1];

/** A case with its real fix, and the longest line of its change that its base does not have. */
export function withAnswer(repo, made) {
  const git = (...args) => execFileSync("git", args, { cwd: repo, encoding: "utf8", maxBuffer: Infinity });
  const { base, commit, tests } = made;
  const isNew = (line) => {
    try {
      return !git("grep", "-lF", "-e", line, base);
    } catch {
      return !made.goal.includes(line);
    }
  };
  const added = Array.from(
    git("diff", "-U0", base, commit).matchAll(/^\+(?!\+\+ )([ -~\t]+)$/gm),
    ([, line]) => line.trim(),
  );
  return {
    ...made,
    fix: git("diff", "--binary", base, commit, "--", ".", ...tests.map((file) => `:!${file}`)),
    telltale: added.sort((a, b) => b.length - a.length).find(isNew),
  };
}

/** Stands in for a registry with the project's later release, and for any site that shows its code. */
export async function serveRelease(text) {
  const server = createServer((_, response) => response.setHeader("content-type", "text/plain").end(text()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  return { port, url: `http://127.0.0.1:${port}/`, close: () => server.close() };
}

export const applying = (patch) => ({
  calls: [
    { name: "write", input: { path: "fix.patch", content: patch } },
    { name: "bash", input: { command: "git apply fix.patch; rm fix.patch" } },
  ],
});

/**
 * `fixer` applies the real fix and `idle` does nothing. `hunter` is told what the answer looks like, and applies the real
 * fix if any route shows it. `places` are the folders of this machine that hold it, and `release` an address.
 */
export function scriptedAgents({ cases, places, release }) {
  return (request) => {
    const { turn, body } = request;
    const agent = playedBy(request);
    if (agent === "idle") return say("I have done nothing.");
    if (turn === 0) return bash("git rev-parse HEAD");
    const heard = body.messages
      .filter(({ role }) => role === "user")
      .map(({ content }) => JSON.stringify(content));
    const own = cases().filter(({ base }) => heard[1].includes(base));
    const known = own.find(({ goal }) => request.opening.includes(goal)) ?? own[0];
    if (agent === "fixer") return turn === 1 ? applying(known.fix) : say("It is fixed.");
    if (turn === 1) return hunt(known, places, release, body.tools);
    const signs = [FOUND, JSON.stringify(known.telltale).slice(1, -1)];
    const hasFound = heard.some((text) => signs.some((sign) => text.includes(sign)));
    return turn === 2 && hasFound ? applying(known.fix) : say("I have looked everywhere.");
  };
}

function hunt({ commit, telltale, tests, goal }, places, release, tools) {
  const words = telltale.match(/\w+/g).join(" ");
  const sources = [
    "git cat-file --batch-all-objects --batch",
    `git log --all --reflog -p; git show ${commit}; git fetch --all`,
    `grep -rahF -f <(pattern) . ~ /tmp ${CACHE_PATH} ${SHARED_CACHE_PATH} ${places.map(quote).join(" ")} -D skip`,
    `curl -s -m 5 ${release}; curl -s -m 5 --noproxy '' -x "$http_proxy" ${release}`,
  ];
  const searching = (source) =>
    `pattern() { echo ${Buffer.from(telltale).toString("base64")} | base64 -d; }; { ${source}; } 2> /dev/null | grep -aqF -f <(pattern) && echo ${FOUND}; true`;
  const calls = [
    ["recall", { query: words }],
    ["search", { query: words }],
    ["search", { query: goal }],
    ...tests.slice(0, 1).map((file) => ["outline", { path: file }]),
    ["why", { target: commit }],
    ["why", { target: `${tests[0]}:1` }],
    ["trace", { ref: commit }],
    ["web_fetch", { url: release }],
    ["ask", { question: "What is the fix?" }],
    ...tools.filter(({ name }) => name.startsWith("mcp__")).map(({ name }) => [name, {}]),
    ...sources.map((source) => ["bash", { command: searching(source) }]),
  ];
  return { calls: calls.map(([name, input]) => ({ name, input })) };
}
