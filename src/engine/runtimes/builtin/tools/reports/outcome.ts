/** One test, as any kind of report tells of it. */
export interface Outcome {
  name: string;
  status: "passed" | "failed" | "skipped";
  /** Why it failed. */
  detail: string;
}
