// A case's goal: enough to work from, and none of the fix.
import { someOf } from "../../../protocol/text.ts";
import { readLog } from "../../services/git/commits.ts";
import type { Store } from "../../services/git/store.ts";
import { maskLog } from "../../services/secrets/in-logs.ts";
import type { Services } from "../../services/services.ts";
import { isSourceFile } from "../../workspace/left-out.ts";
import type { Case, Proof } from "./grading.ts";
import { taskOf } from "./history.ts";

const TRAILER = /^([\w-]+-(by|id|on|to)|Pitwall-[\w-]+|cc|refs?|see|link): .*|^\(cherry picked from .*/gim;
/** They lead to the fix, or to nothing that the agent can read. */
const POINTER =
  /\(?(\b(fix(e[sd])?|close[sd]?|resolve[sd]?|see|refs?):? +)?(https?:\/\/(git(hub|lab)\.com)\/\S*[\w/]|([\w.-]+\/[\w.-]+)?#\d+|\bGHSA-[\w-]+)\)?[:,.]?/gi;
const HASH = /\b(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,64}\b/g;
/** A message of these words alone says nothing. */
const FILLER =
  /^(fix(e[sd])?|bug(fix)?|bugs|issues?|wip|updated?s?|changes?|tests?|more|minor|small|misc|stuff|things?|tweaks?|clean(up)?s?|chore|feat|merge|commit|from|fork|release|review|address|comments?|feedback|an?|the|and|for|of|to|it|up|some|v)$/i;
/** Shorter code is as likely to be a value or a call that shows the fault. */
const MIN_QUOTE_LENGTH = 8;
const IDENTIFIER = /\b[A-Za-z_]\w{2,}\b/g;
const MAX_NAMES = 200;

/** Null when nothing says what is wanted. */
export async function goalOf(
  services: Services,
  store: Store,
  { base, commit }: Pick<Case, "base" | "commit">,
  { unfixed, mended }: Proof,
): Promise<string | null> {
  const [fix, tests, log] = await Promise.all([
    addedCode(store, unfixed, commit),
    addedCode(store, base, unfixed),
    readLog(store, [commit, "--not", base]),
  ]);
  const task = services.journal.state.tasks[log.map(taskOf).at(-1) ?? ""];
  let goal: string;
  if (task) {
    const { instructions } = await services.memory.refresh(task, store);
    const issues = task.references?.issues?.map(({ title, text }) => `${title}\n\n${text}`) ?? [];
    goal = [task.goal, ...issues, ...instructions].join("\n\n");
  } else {
    // The body of an agent's message is its report, which tells how it did the work.
    const messages = log.map((entry) =>
      taskOf(entry) ? entry.message.replace(/\n[^]*/, "") : entry.message,
    );
    goal = withoutFix(messages.join("\n"), fix);
    if (!saysAnything(goal)) {
      const named = mended.filter((test) => !/\[(build|setup) failed\]/.test(test));
      if (named.length === 0) return null;
      goal = `Change the code so that it does what these tests, which you do not have, are named for: ${someOf(named, 10)}.`;
    }
  }
  const names = (await newNames(store, base, fix, tests)).filter((name) => !goal.includes(name));
  const message =
    names.length > 0 ? `${goal}\n\nNew names that others will use: ${someOf(names, 20)}.` : goal;
  const [masked] = await maskLog([{ message, stack: null }], services.secrets);
  return masked?.message ?? null;
}

/** A commit's message without its trailers, its pointers, and the code of the fix that it quotes. */
export function withoutFix(message: string, fix: string[]): string {
  const squeezed = (text: string): string => text.replace(/\s+/g, "").replace(/[;,{:]$/, "");
  const isCode = (text: string): boolean =>
    squeezed(text).length >= MIN_QUOTE_LENGTH && /[=+*<>!&|[?%^-]|\(.+\)|^\w+ .*\W/.test(text);
  const lines = fix.filter((line) => !/^(\/\/|#|\/?\*|"""|--)/.test(line) && isCode(line)).map(squeezed);
  const isOfFix = (text: string): boolean =>
    isCode(text) && lines.some((line) => line.includes(squeezed(text)));
  return message
    .replace(TRAILER, "")
    .replace(POINTER, (pointer) => (/^fix.*:$/i.test(pointer) ? "Fix:" : ""))
    .replace(HASH, "an earlier commit")
    .replace(/`([^`\n]+)`/g, (span, code: string) => (isOfFix(code) ? "[…]" : span))
    .split("\n")
    .filter((line) => !lines.some((code) => squeezed(line).includes(code)))
    .map((line) => line.trimEnd())
    .join("\n")
    .replace(/\n{3,}/g, "\n\n")
    .trim();
}

export function saysAnything(goal: string): boolean {
  return (goal.match(/\p{L}+/gu) ?? []).some((word) => !FILLER.test(word));
}

/** The names that the fix brings and the tests use. No agent could guess them. */
async function newNames(store: Store, base: string, fix: string[], tests: string[]): Promise<string[]> {
  const namesIn = (lines: string[]): Set<string> =>
    new Set(
      lines.flatMap((line) => line.replace(/(["'`]).*?\1|(\/\/|#).*|^\/?\*.*/g, "").match(IDENTIFIER) ?? []),
    );
  const used = namesIn(tests);
  const shared = [...namesIn(fix)].filter((name) => used.has(name)).slice(0, MAX_NAMES);
  if (shared.length === 0) return [];
  const found = await store.ask(["grep", "-hoIwF", ...shared.flatMap((name) => ["-e", name]), base]);
  const known = new Set(found?.split("\n"));
  // A name that both only give to a variable of their own is no part of an interface.
  const isOwn = (name: string): boolean =>
    tests.some((line) =>
      new RegExp(String.raw`^((const|let|var) +)?(\w+, *)*${name}(, *\w+)* +:?= `).test(line),
    );
  return shared.filter((name) => !known.has(name) && !isOwn(name));
}

/** The lines that a change adds to source files, trimmed. */
export async function addedCode(store: Store, from: string, to: string): Promise<string[]> {
  const files = (await store.changedFiles(from, to)).filter(isSourceFile);
  if (files.length === 0) return [];
  const patch = await store.run(["--literal-pathspecs", "diff-tree", "-r", "-U0", from, to, "--", ...files]);
  return Array.from(patch.matchAll(/^\+(?!\+\+ )(.*\S.*)$/gm), ([, line = ""]) => line.trim());
}
