import { stepView, zoomOn } from "../../actions/navigation.ts";
import { VIEWS } from "../../views/all.ts";
import { onTask, section } from "./binding.ts";

/** Besides its number. */
const LETTERS: Record<string, string> = { Changes: "d", Memory: "M", Cost: "$", Checkpoints: "u" };

export const VIEW_KEYS = section("Views of a task", "view", {
  ...Object.fromEntries(
    VIEWS.map((view, index) => [
      view.name.toLowerCase(),
      {
        keys: [LETTERS[view.name] ?? [], String(index + 1)].flat(),
        label: ({ zoom }) => (view.name === "Changes" && !zoom ? "diff" : ""),
        help: view.name,
        ...onTask((cockpit, { id }) => zoomOn(cockpit, id, view)),
      } satisfies Parameters<typeof section>[2][string],
    ]),
  ),
  next: {
    keys: ["l", "right"],
    help: "Next view",
    modes: ["zoom"],
    keyOnly: true,
    run: (cockpit) => stepView(cockpit, 1),
  },
  previous: {
    keys: ["h", "left"],
    help: "Previous view",
    modes: ["zoom"],
    keyOnly: true,
    run: (cockpit) => stepView(cockpit, -1),
  },
});
