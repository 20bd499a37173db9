export interface Drift {
  /** How many commits `of` has that the task lacks, as far as this machine has fetched them. */
  behind: number;
  of: string;
}
