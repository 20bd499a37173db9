import { type Binding, SILENCE } from "./binding.ts";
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

/** These change a task, or hand over the terminal, and a word that starts with their letter must do neither. */
const SILENCES: Record<string, number> = {
  ...Object.fromEntries(
    [
      ...[
        "task.resume",
        "task.land",
        "task.shell",
        "task.interrupt",
        "task.pause",
        "task.cancel",
        "task.compact",
        "task.raise",
      ],
      ...["pair.finish", "pair.switch", "pair.browse", "branch.edit", "branch.sync"],
      ...["tidy.archive", "tidy.remove", "cockpit.quit"],
    ].map((id) => [id, SILENCE.action]),
  ),
  // The rest of the word would be the title, and Enter would publish it.
  "branch.pull": SILENCE.consent,
};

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
].map((binding) => ({ silence: SILENCES[binding.id], ...binding }));
