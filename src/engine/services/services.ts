import type { Clock } from "../base/clock.ts";
import type { Folders } from "../base/folders.ts";
import type { Journal } from "./journal/journal.ts";
import type { Memory } from "./memory-snapshots.ts";
import type { Keyring } from "./model/keyring.ts";
import type { Models } from "./model/models.ts";
import type { Secrets } from "./secrets/secrets.ts";

/** The services that any code about a task may use. A function that needs only some of them picks those. */
export interface Services {
  readonly folders: Folders;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly secrets: Secrets;
  readonly keyring: Keyring;
  readonly memory: Memory;
  readonly models: Models;
}
