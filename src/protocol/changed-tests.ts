import { someOf } from "./text.ts";

/** Existing tests that the work changes, and without whose changes it fails. */
export interface ChangedTests {
  files: string[];
  /** Lines of the check's output, with the tests as they were. */
  failures: string[];
}

export function changedTestsFinding({ files, failures }: ChangedTests): string {
  const fails = failures.length > 0 ? ` As they were: ${failures.slice(0, 3).join("; ")}` : "";
  return `The work passes only because it changes existing tests (${someOf(files)}).${fails}`;
}

/** For where the changed tests are shown in full. */
export function otherFindings(task: { findings: string[]; changedTests: ChangedTests | null }): string[] {
  const own = task.changedTests && changedTestsFinding(task.changedTests);
  return task.findings.filter((finding) => finding !== own);
}

/** What a person reads before they accept the changes. Raw text. */
export function changedTestsLines({ files, failures }: ChangedTests): string[] {
  return [
    `Not verified: the work passes only because it changes existing tests (${someOf(files)}).`,
    "With the tests as they were:",
    ...failures.map((line) => `  ${line}`),
  ];
}

export function acceptedLine({ id, verified }: { id: string; verified: boolean }): string {
  return `Accepted ${id}'s changed tests${verified ? ", so its work is verified" : ""}.`;
}
