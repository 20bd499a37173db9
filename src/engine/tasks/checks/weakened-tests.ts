import { plural } from "../../../protocol/text.ts";
import { eachDiff } from "../../services/git/diff.ts";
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
  const findings: string[] = [];
  let bytesRead = 0;
  const options = { pathspecs: TEST_PATHS, maxFileLines: Infinity };
  for await (const { file: diff, size } of eachDiff(store, [[commit, from]], options)) {
    if (bytesRead > MAX_PATCH_LENGTH) break;
    bytesRead += size.bytes;
    const file = diff.previous;
    if (diff.skipped || !(isTestFile(file) || file.endsWith(".rs"))) continue;
    if (/^0+$/.test(diff.blob) && isTestFile(file)) {
      findings.push(`The work deletes the test file ${file}.`);
      continue;
    }
    const gained = (pattern: RegExp): number =>
      diff.lines.filter(({ text }) => pattern.test(text)).length -
      diff.removed.filter((text) => pattern.test(text)).length;
    const [skipped, removed] = [gained(SKIP), -gained(DEFINITION)];
    if (removed > 0) findings.push(`The work deletes ${plural(removed, "test")} from ${file}.`);
    if (skipped > 0) findings.push(`The work skips tests in ${plural(skipped, "place")} in ${file}.`);
  }
  const more = findings.length - MOST_FINDINGS;
  return more > 0
    ? [
        ...findings.slice(0, MOST_FINDINGS),
        `The work deletes or skips tests in ${plural(more, "more place")}.`,
      ]
    : findings;
}
