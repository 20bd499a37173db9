import type { Binding } from "./binding.ts";
import { BRANCH } from "./branch.ts";
import { COCKPIT } from "./cockpit.ts";
import { CODE } from "./code.ts";
import { DIALOGS } from "./dialogs.ts";
import { INBOX } from "./inbox.ts";
import { MOVING, SET_ASIDE } from "./moving.ts";
import { PAIRING } from "./pairing.ts";
import { READING } from "./reading.ts";
import { SHARING } from "./sharing.ts";
import { TASKS } from "./tasks.ts";
import { TIDYING } from "./tidying.ts";
import { VIEW_KEYS } from "./views.ts";

/**
 * The one table of keys, for dispatch, the footer, the help, the palette and the docs. The first binding that can
 * act takes a key, and the footer keeps this order.
 */
export const BINDINGS: Binding[] = [
  ...INBOX,
  ...SET_ASIDE,
  ...TASKS,
  ...BRANCH,
  ...PAIRING,
  ...READING,
  ...MOVING,
  ...VIEW_KEYS,
  ...CODE,
  ...SHARING,
  ...TIDYING,
  ...DIALOGS,
  ...COCKPIT,
];
