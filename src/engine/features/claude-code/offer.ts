import type { Skipped } from "../../../protocol/commands/customization.ts";

/** Whose a file is, and so which config may take its contents. */
export type Owner = "person" | "person, here" | "repository";

/** One more item for a list in a config. */
export interface Addition {
  from: string;
  what: string;
  owner: Owner;
  key: string[];
  value: unknown;
  widens: boolean;
}

export interface Offer {
  additions: Addition[];
  skipped: Skipped[];
}
