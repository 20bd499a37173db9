import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { decide, judge } from "./verdicts.ts";

const quote = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

const letterSpellings = (letter: string) =>
  fc.constantFrom(
    letter,
    `'${letter}'`,
    `"${letter}"`,
    `\\${letter}`,
    `${letter}\\\n`,
    `$'\\x${letter.charCodeAt(0).toString(16)}'`,
  );
const spellings = (word: string) =>
  fc.tuple(...[...word].map(letterSpellings)).map((parts) => parts.join(""));

/** Each puts a script somewhere. Some run it, and some only mention it. */
const settings: ((script: string, end: string) => string)[] = [
  (script) => `true | true | true\n${script}`,
  (script) => `true && { ${script}\n} 2>&1 | cat`,
  (script) => `( ${script}\n)`,
  (script) => `echo "a $( ${script}\n) b"`,
  (script) => `echo \`${script.replace(/[\\`$]/g, "\\$&")}\n\``,
  (script) => `for i in 1; do ${script}\ndone`,
  (script) => `case a in a) ${script}\n;; esac`,
  (script) => `env A=1 bash -c ${quote(script)}`,
  (script) => `eval "${script.replace(/[\\`$"]/g, "\\$&")}"`,
  (script, end) => `bash <<'${end}'\n${script}\n${end}`,
  (script, end) => `cat <<${end}\n"$( ${script}\n)\n${end}`,
  (script, end) => `cat <<'${end}'\n${script}\n${end}`,
  (script) => `echo ${quote(script)}`,
];

test("a deny rule stops a script exactly when bash would run the command", async () => {
  const folder = mkdtempSync(path.join(tmpdir(), "pitwall-policy-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const log = path.join(folder, "log");
  writeFileSync(path.join(folder, "ship"), `#!/bin/sh\necho "$@" >> ${quote(log)}\n`, { mode: 0o755 });
  const env = { PATH: `${folder}:${process.env.PATH}` };

  const scripts = fc
    .tuple(spellings("ship"), spellings("it"), fc.array(fc.constantFrom(...settings), { maxLength: 4 }))
    .map(([program, verb, around]) =>
      around.reduce((script, put, at) => put(script, `END${at}`), `${program} ${verb}`),
    );
  await fc.assert(
    fc.asyncProperty(scripts, async (script) => {
      writeFileSync(log, "");
      // With a socket for its input, a nested bash would read the person's .bashrc.
      execFileSync("bash", ["--norc", "-c", script], { cwd: folder, env, stdio: ["ignore", "pipe", "pipe"] });
      const ran = readFileSync(log, "utf8") === "it\n";
      expect(await decide(script, { deny: ["ship it *"] })).toBe(ran ? "deny" : "allow");
    }),
    { numRuns: 200, seed: 1 },
  );
});

const fragments = fc.constantFrom(
  ...`git push npm test run rm -rf . bash -c python -m pytest sudo env timeout 5 xargs npx make A=1 ls cd`.split(
    " ",
  ),
  ...`* '*' \\* $x "a'b" '' {a,b} && ; | > ( ) $( \` ' " <<E # \\ \n`.split(" "),
);
const soup = fc
  .array(fc.oneof({ arbitrary: fragments, weight: 9 }, fc.string({ unit: "binary" })), { maxLength: 8 })
  .map((parts) => parts.join(" "));

test("any text gets a verdict, and saving its `always` rules stops the asking", async () => {
  await fc.assert(
    fc.asyncProperty(soup, fc.constantFrom("strict" as const, "normal" as const), async (command, mode) => {
      const { decision, reason, always } = await judge(command, { mode });
      expect(reason).toMatch(/^\P{Cc}+\.$/u);
      if (always.length === 0) return;
      expect(decision).toBe("ask");
      expect(await decide(command, { mode, allow: always })).toBe("allow");
      for (const rule of always) expect(rule).not.toMatch(/^((bash|python|rm|git|sudo|npx|npm) )?\*$/);
    }),
    { numRuns: 3000, seed: 1 },
  );
});

test("a deny rule holds however its accents are composed", async () => {
  for (const [rule, command] of [
    ["NFD", "NFC"],
    ["NFC", "NFD"],
  ])
    expect(await decide("rm café".normalize(command), { deny: ["rm café".normalize(rule)] })).toBe("deny");
});
