import { plural } from "./text.ts";

export interface Drift {
  /** How many commits `of` has that the task lacks, as far as this machine has fetched them. */
  behind: number;
  of: string;
}

export function driftLine({ behind, of }: Drift): string {
  return `${plural(behind, "commit")} behind ${of}`;
}
