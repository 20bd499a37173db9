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

/** What a person reads before they accept the changes. Raw text. */
export function changedTestsLines({ files, failures }: ChangedTests): string[] {
  return [
    `Not verified: the work passes only because it changes existing tests (${someOf(files)}).`,
    "With the tests as they were:",
    ...failures.map((line) => `  ${line}`),
  ];
}
