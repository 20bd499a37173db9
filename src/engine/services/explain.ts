import { isInstallReplaced } from "../../assets.ts";
import { Failure, messageOf } from "../../protocol/failure.ts";
import type { Folders } from "../base/folders.ts";
import { explained } from "./journal/trouble.ts";

export const UPGRADED =
  "pitwall was upgraded while its engine ran. The new one takes over once the engine is idle, or after `pitwall engine stop`.";

/** Words for an error that nobody expected, with its cause where the machine's state gives that away. */
export function explainError(error: unknown, { state, log }: Folders): string {
  const known = explained(error, `pitwall's store in ${state}`);
  if (known instanceof Failure) return known.message;
  return `pitwall met an error (${messageOf(error)}). ${isInstallReplaced() ? UPGRADED : `See ${log}.`}`;
}
