import path from "node:path";
import { shellWord } from "../../../sandbox/quote.ts";
import type { Store } from "../../services/git/store.ts";
import { isTestFile, isTestHelper } from "./roles.ts";

// A command for some files of tests, where no check runs them. It is a guess, so try it where they should pass.

interface Runner {
  name: RegExp;
  content?: RegExp;
  command: (file: string) => string;
}

const withFile = (start: string) => (file: string) => `${start} ${shellWord(`./${file}`)}`;

/** The first that fits a file runs it. */
const RUNNERS: Runner[] = [
  { name: /\.py$/, content: /pytest|^(async )?def test/m, command: withFile("python3 -m pytest") },
  { name: /\.py$/, content: /\bTestCase\b/, command: withFile("python3 -m unittest") },
  { name: /\.py$/, command: withFile("PYTHONPATH=. python3") },
  { name: /\.[cm]?[jt]sx?$/, content: /["']vitest["']/, command: withFile("npx --no-install vitest run") },
  { name: /\.[cm]?[jt]sx?$/, content: /["']node:test["']/, command: withFile("node --test") },
  { name: /\.[cm]?[jt]sx?$/, content: /^\s*(describe|it|test)\(/m, command: withFile("npm test --") },
  { name: /\.[cm]?js$/, command: withFile("node") },
  { name: /_test\.go$/, command: (file) => withFile("go test")(path.posix.dirname(file)) },
  { name: /\.rs$/, command: () => "cargo test" },
  { name: /_spec\.rb$/, command: withFile("rspec") },
  { name: /\.rb$/, command: withFile("ruby -Ilib -Itest") },
  { name: /\.bats$/, command: withFile("bats") },
  { name: /\.(ba)?sh$/, command: withFile("bash") },
];

const MOST_FILES = 20;

/** Runs those of `files` that `commit` has, all of them even if one fails. Null when none can be run. */
export async function commandFor(store: Store, commit: string, files: string[]): Promise<string | null> {
  const commands = new Set<string>();
  const tests = files.filter((file) => !(isTestFile(file) && isTestHelper(file)));
  for (const file of tests
    .filter((test) => RUNNERS.some(({ name }) => name.test(test)))
    .slice(0, MOST_FILES)) {
    const text = await store.readFile(commit, file);
    if (text === null) continue;
    const runner = RUNNERS.find(({ name, content }) => name.test(file) && (content?.test(text) ?? true));
    if (runner) commands.add(runner.command(file));
  }
  if (commands.size <= 1) return [...commands][0] ?? null;
  return `(status=0; ${[...commands].map((command) => `${command} || status=1; `).join("")}exit $status)`;
}
