import { quote } from "../../../../sandbox/quote.ts";
import type { ProjectFolder } from "../project-folder.ts";

export type Language = "node" | "python" | "go" | "rust";

/** How to install and test what one folder holds in one language. Commands run in that folder. */
export interface Stack {
  /** For the person, such as "Node (pnpm)". */
  title: string;
  /** Of the language, when the project pins one. */
  version?: string;
  setup: string[];
  check: string | null;
  /** What the commands make that git would otherwise pick up, beyond LOCAL_EXCLUDES. */
  leaves?: string[];
  notes?: string[];
}

export type Detector = (folder: ProjectFolder) => Stack | null;

export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : quote(word);
}
