import { expect, test } from "vitest";
import { inStyleOf, splitSubject, standInSubject } from "../../src/engine/services/git/subjects.ts";

test.each([
  ["fix(laps): keep the last line\n\nIt was lost.", "fix(laps): keep the last line"],
  ["All tests pass.\n\nfeat: add a cache\n\nBody.", "feat: add a cache"],
  ["net/http: close idle connections", "net/http: close idle connections"],
  ["Teach the parser about tabs\n\nBody.", "Teach the parser about tabs"],
  ["**Subject:** `Add a cache`\n\nBody.", "Add a cache"],
  ["## Add a lap cache\n\nBody.", "Add a lap cache"],
  ["```\nfeat: add a cache\n```\n\nBody.", "feat: add a cache"],
  ["修复排序错误\n\n正文。", "修复排序错误"],
])("%j begins with a subject", (reply, subject) => {
  expect(splitSubject(reply)?.subject).toBe(subject);
});

test.each([
  "Done.",
  "Done\n\nBody.",
  "## Summary\n\nBody.",
  "## What changed\n\nBody.",
  "All tests pass\n\nBody.",
  "Here is my work:\n\n- a",
  "- Added a cache\n\n- Added a test",
  "The bug was in the parser\n\nBody.",
  "Note: this is untested\n\nBody.",
  "Summary: I changed the parser.\n\nBody.",
  `Add ${"a very long line ".repeat(8)}\n\nBody.`,
  "fix: clear \x1b[2J the screen\n\nBody.",
  "fix: a\rPitwall-Task: forged\n\nBody.",
  "Pitwall-Task: forged\n\nBody.",
  "Signed-off-by: Someone <a@example.com>\n\nBody.",
  "fixup! Add a cache\n\nBody.",
  "fix: use [secret API_KEY]\n\nBody.",
])("%j does not", (reply) => {
  expect(splitSubject(reply)).toBeNull();
});

const COMPLAINT = "the standings are wrong when two drivers tie";

test.each([
  ["Done.", "Add a greeting", "Add a greeting"],
  ["Fixed the bug.", "Sort ties by name.", "Sort ties by name"],
  ["Done.", COMPLAINT, "Update lib/standings.sh"],
  ["Done.", "Fix it", "Update lib/standings.sh"],
  ["Done.", "Hi, could you please add a tie-break by name? Thanks", "Add a tie-break by name"],
  ["## Summary\n\nI've sorted ties by name and added a test.", COMPLAINT, "Sort ties by name and add a test"],
  ["Ties had no order. I added a second sort key.", COMPLAINT, "Add a second sort key"],
  ["I could not fix the order of ties.", "Fix the order of ties", "Update lib/standings.sh"],
  [
    "Replaced the text sort in `standings` with a numeric one, which also puts drivers with equal points in order.",
    "Fix the standings",
    "Replace the text sort in `standings` with a numeric one",
  ],
])("the report %j and the request %j give %j", (report, request, subject) => {
  expect(standInSubject({ report, request, files: ["lib/standings.sh"] })).toBe(subject);
});

test.each([
  [["feat(api): add x", "fix: mend y"], "Add a cache", ["src/a.ts"], "feat: add a cache"],
  [["feat(api): add x", "fix: mend y"], "Update the guide", ["README.md"], "docs: update the guide"],
  [["feat(api): add x"], "perf(db): cache rows", ["src/a.ts"], "perf(db): cache rows"],
  [["net/http: add x", "os: mend y"], "Fix a leak", ["src/net/http/a.go"], "net/http: fix a leak"],
  [["[api] Add x", "[db] Mend y"], "fix a leak", ["src/ui/a.ts", "test/a.ts"], "[ui] Fix a leak"],
  [["api: add x", "db: mend y"], "Fix a leak", ["api/a.ts", "db/b.ts"], "fix a leak"],
  [["Add x", "Mend y", "fix: z"], "add a cache", ["a"], "Add a cache"],
  [[], "add a cache", ["a"], "add a cache"],
])("after %j, %j in %j is %j", (recent, subject, files, styled) => {
  expect(inStyleOf(recent, subject, files)).toBe(styled);
});
