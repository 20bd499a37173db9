import { plural } from "../../../protocol/text.ts";
import type { Store } from "../../services/git/store.ts";
import { isTestFile } from "./roles.ts";

const MAX_PATCH_LENGTH = 8_000_000;
const MOST_FINDINGS = 20;
/** Keeps the rest of a large result out of the patch. */
const TEST_PATHS = [":(icase)*test*", ":(icase)*spec*", "*.rs"];
const DEFINITION = /^\s*((async )?def test|func Test|#\[(\w+::)?test\b|@Test\b|(it|test)(\.\w+)?\s*[(`])/;
const SKIP =
  /\b(it|test|describe)\.(skip|only|todo)\b|\bx(it|describe)\s*\(|skip: *true|pytest\.(mark\.)?(skip|xfail)|unittest\.skip|\bt\.Skip|#\[ignore|@(Disabled|Ignore)\b/;

/** Sentences about tests that the work deletes or skips. That may be right, so they are only pointed out. */
export async function weakenedTests(store: Store, from: string, commit: string): Promise<string[]> {
  const patch = await store.attempt(
    [
      "-c",
      "core.quotePath=false",
      "diff-tree",
      "-r",
      "--patch",
      "--unified=0",
      "--find-renames",
      from,
      commit,
      "--",
      ...TEST_PATHS,
    ],
    { enough: MAX_PATCH_LENGTH },
  );
  const findings = patch.stdout.split(/^diff --git /m).flatMap((section) => {
    const file = /^(?:\+\+\+ b|--- a)\/(.*?)\t?$/m.exec(section)?.[1];
    if (!file || !(isTestFile(file) || file.endsWith(".rs"))) return [];
    if (/^deleted file mode/m.test(section) && isTestFile(file))
      return [`The work deletes the test file ${file}.`];
    const lines = section.split("\n");
    const gained = (pattern: RegExp): number =>
      lines.reduce(
        (sum, line) => sum + (pattern.test(line.slice(1)) ? ({ "+": 1, "-": -1 }[line[0] ?? ""] ?? 0) : 0),
        0,
      );
    const [skipped, removed] = [gained(SKIP), -gained(DEFINITION)];
    return [
      ...(removed > 0 ? [`The work deletes ${plural(removed, "test")} from ${file}.`] : []),
      ...(skipped > 0 ? [`The work skips tests in ${plural(skipped, "place")} in ${file}.`] : []),
    ];
  });
  const more = findings.length - MOST_FINDINGS;
  return more > 0
    ? [
        ...findings.slice(0, MOST_FINDINGS),
        `The work deletes or skips tests in ${plural(more, "more place")}.`,
      ]
    : findings;
}
