import { changesBetween, type Entry, treeWith } from "../../services/git/commits.ts";
import { asUtf8, ENGINE_IDENTITY } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";
import { testsRestorerOf } from "./changes.ts";
import { rolesAt, type SearchCache } from "./roles.ts";

// Splits a change into its tests and the rest, so that the tests can be tried on other code.

/** A file as a commit has it. A deleted one has the mode 000000. */
export interface TestFile extends Entry {
  /** `path` as text. */
  file: string;
  /** The tests lie among the file's other code, as in Rust, and only they are meant. */
  isInline: boolean;
}

export interface SplitChange {
  /** Tests, with their helpers, fixtures and expected output. */
  tests: TestFile[];
  /** The same files as they were before. */
  oldTests: TestFile[];
  /** The other files that changed, and those with inline tests whose other code did. */
  code: string[];
}

/** `commands` are the check and the set-up, whose scripts are no tests. */
export async function splitChange(
  store: Store,
  commands: string[],
  start: string,
  commit: string,
  searches: SearchCache = new Map(),
): Promise<SplitChange> {
  const split: SplitChange = { tests: [], oldTests: [], code: [] };
  const changes = await changesBetween(store, start, commit);
  if (changes.length === 0) return split;
  const roles = await rolesAt(store, commands, start, searches);
  for (const { path, mode, blob, before, modeBefore } of changes) {
    const file = asUtf8(path);
    const add = (isInline: boolean): void => {
      split.tests.push({ path, file, mode, blob, isInline });
      split.oldTests.push({
        path,
        file,
        mode: modeBefore,
        blob: before ?? blob.replace(/./g, "0"),
        isInline,
      });
    };
    if ((await roles.roleOf(file, before === null)) === "test") {
      add(false);
      continue;
    }
    const restore = file.endsWith(".rs") || roles.holdTests.has(file) ? testsRestorerOf(file) : undefined;
    if (!restore || before === null || Number(mode) === 0) {
      split.code.push(file);
      continue;
    }
    const [old, now] = await Promise.all([textOf(store, before), textOf(store, blob)]);
    const withNewTests = restore(now, old);
    if (withNewTests !== old) add(true);
    if (withNewTests.replace(/\s/g, "") !== now.replace(/\s/g, "")) split.code.push(file);
  }
  return split;
}

/** A child of `commit` that has these tests in place of its own. No ref holds it. */
export async function withTests(store: Store, commit: string, tests: TestFile[]): Promise<string> {
  if (tests.length === 0) return commit;
  const entries: Entry[] = [];
  for (const test of tests) {
    const restore = test.isInline ? testsRestorerOf(test.file) : undefined;
    const code = restore ? await store.resolve(`${commit}:${test.file}`) : null;
    if (!restore) entries.push(test);
    else if (code !== null) {
      const input = restore(await textOf(store, test.blob), await textOf(store, code));
      entries.push({ ...test, blob: await store.run(["hash-object", "-w", "--stdin"], { input }) });
    }
  }
  return store.commit(await treeWith(store, commit, entries), [commit], "Try other tests", ENGINE_IDENTITY);
}

async function textOf(store: Store, blob: string): Promise<string> {
  return (await store.attempt(["cat-file", "blob", blob])).stdout;
}
