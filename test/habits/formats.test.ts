import { expect, test } from "vitest";
import { translateHook, translateRule } from "../../src/engine/features/claude-code/settings.ts";
import { fillTemplate, parseTemplate } from "../../src/engine/services/custom-commands.ts";
import { judgeCommand } from "../../src/engine/services/policy/judge.ts";
import { fetchRuleFor } from "../../src/engine/runtimes/builtin/tools/web-fetch.ts";

test.for([
  [
    "allow",
    "Bash(npm run test:*)",
    ["npm run test", "npm run test -- a"],
    ["npm run tests", "npm run test; make"],
  ],
  ["allow", "Bash(npm run test:unit)", ["npm run test:unit"], ["npm run test:unit x"]],
  ["allow", "Bash(mak*)", ["make", "make all now"], ["cmake"]],
  ["allow", 'Bash(node -e "f\\(1\\)")', ["node -e 'f(1)'"], ["node -e 'f(2)'"]],
  ["deny", "Bash(git push*)", ["git push", "git push origin main"], ["git pull"]],
  ["deny", "Bash(rm -rf *)", ["rm -rf a b", "rm -fr a"], ["rm a"]],
  ["deny", "Bash(git * main)", ["git push origin main"], ["git push origin dev"]],
  ["deny", "Bash(cat *.env)", ["cat .env", "cat a b.env"], ["cat a"]],
  ["deny", "Bash", ["ls"], []],
])("%s %s keeps its meaning", async ([list, written, matched, others]) => {
  const policy = {
    mode: "strict",
    allow: [],
    ask: [],
    deny: [],
    [list]: [translateRule(list, written).rule],
  };
  const decisions = await Promise.all(
    [...matched, ...others].map((command) => judgeCommand(command, policy)),
  );
  expect(decisions.map(({ decision }) => decision === list)).toEqual([
    ...matched.map(() => true),
    ...others.map(() => false),
  ]);
});

test.for([
  ["allow", "Bash", "every question"],
  ["allow", "Bash(git * main)", "allow more"],
  ["allow", "Bash(cd x && make:*)", "one command"],
  ["allow", "WebFetch(domain:example.*)", "a host or *.host"],
  ["allow", "mcp__*", "no such tool"],
  ["deny", "Bash(git push *--force*)", "stop less"],
  ["deny", "Bash(cat a*z)", "stop less"],
  ["deny", "Read(./.env)", "paths"],
  ["ask", "Bash(", "no such tool"],
])("%s %s is skipped", ([list, written, reason]) => {
  expect(translateRule(list, written)).toMatchObject({ reason: expect.stringContaining(reason) });
});

test.for([
  ["allow", "WebFetch(domain:a.test)", ["a.test:443", "a.test:80"], ["a.test:8443", "b.a.test:443"]],
  ["allow", "WebFetch(domain:*.a.test)", ["b.a.test:443"], ["a.test:443", "ba.test:443"]],
  ["deny", "WebFetch(domain:A.test)", ["a.test:443", "a.test:8443"], ["b.test:443"]],
  ["ask", "WebFetch", ["a.test:443"], []],
])("%s %s names the same hosts", ([list, written, matched, others]) => {
  const policy = { allow: ["*"], ask: [], deny: [], [list]: [translateRule(list, written).rule] };
  const listOf = ([host, port]) => fetchRuleFor(policy, { host, port: Number(port) })?.list;
  expect([...matched, ...others].map((endpoint) => listOf(endpoint.split(":")))).toEqual([
    ...matched.map(() => list),
    ...others.map(() => undefined),
  ]);
});

test.for([
  ["Edit|MultiEdit|Write", { timeout: 5000 }, { hook: { command: "fmt", seconds: 600 } }],
  ["^Wr.*", {}, { hook: { command: "fmt", tool: "write" } }],
  ["NotebookEdit", {}, { reason: expect.stringContaining("only after an edit") }],
  [undefined, { if: "Edit(*.ts)" }, { reason: expect.stringContaining('"if"') }],
  ["", { command: "bash ~/.claude/fmt.sh" }, { reason: expect.stringContaining("no sandbox has") }],
])("a hook on %s with %j", ([matcher, change, expected]) => {
  expect(translateHook("PostToolUse", matcher, { type: "command", command: "fmt", ...change }, [])).toEqual(
    expected,
  );
});

test.for([
  ["Fix $ARGUMENTS.", "$1 and $& too", "Fix $1 and $& too."],
  ["From $1 to $2, for $100 or $1.50", `'a b' "c"`, "From a b to c, for $100 or $1.50"],
  ["From $0 to $1, $ARGUMENTS[1]", "a it's", "From a to it's, it's"],
  ["awk '{print $1}'", "", "awk '{print $1}'"],
  ["Review.", "the cart", "Review.\n\nARGUMENTS: the cart"],
  ["Status: !`git status`", "", "Status: (run `git status` to see this)"],
  ["---\narguments:\n- from\n- from-to\n---\n$from-to $from", "a b", "b a"],
  [
    "\ufeff---\r\ndescription: >\r\n  Use when:\r\n  stuck.\r\nargument-hint: [a] [b]\r\n---\r\nGo $1",
    "x",
    "Use when: stuck: x\n\nGo x",
  ],
  ["---\n---\nGo\n\n---\n\non", "", "Go\n\n---\n\non"],
])("%j with %j", ([file, given, expected]) => {
  expect(fillTemplate(parseTemplate(Buffer.from(file)), given)).toBe(expected);
});
