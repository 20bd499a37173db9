import { takeNextStep } from "../../actions/first-run.ts";
import { openSetAside } from "../../actions/late.ts";
import { stepList, stepPanes, zoomOn } from "../../actions/navigation.ts";
import { showNews } from "../../actions/news.ts";
import { sceneOf } from "../../scene.ts";
import { styled } from "../../text/style.ts";
import { EVERYWHERE, ON_A_TASK, WATCHING, type Binding, onTask, section, setting } from "./binding.ts";

const overview: Pick<Binding, "modes" | "keyOnly"> = { modes: ["overview"], keyOnly: true };

/** Apart from the rest, since it comes first in the footer. */
export const SET_ASIDE = section("Moving about", "go", {
  aside: {
    keys: ["ctrl+r"],
    label: ({ setAside }) => styled(setAside?.label ?? "", "yellow", "bold"),
    help: "Read what was set aside",
    modes: EVERYWHERE,
    able: ({ setAside }) => setAside !== null,
    run: openSetAside,
  },
});

export const MOVING = [
  ...section("Moving about", "welcome", {
    next: {
      keys: ["enter"],
      help: "First run: the next step",
      ...overview,
      able: (state) => sceneOf(state)?.shows === "welcome",
      run: takeNextStep,
    },
  }),
  ...section("Moving about", "go", {
    dismiss: {
      keys: ["escape"],
      label: "dismiss",
      help: "Dismiss a message",
      modes: [...ON_A_TASK, "pager"],
      able: ({ message, setAside }) => message !== null || setAside !== null,
      run: setting({ message: null, setAside: null }),
    },
    zoom: {
      keys: ["enter"],
      label: "zoom",
      help: "Zoom in on the task",
      ...onTask((cockpit, { id }) => zoomOn(cockpit, id)),
      modes: ["overview"],
    },
    back: {
      keys: ["escape", "q"],
      label: "back",
      help: "Back to the overview",
      modes: ["zoom"],
      run: setting({ zoom: null }),
    },
    close: {
      keys: ["escape", "q", "?"],
      label: "close",
      help: "Close a page",
      modes: ["pager"],
      run: setting({ pager: null }),
    },
    down: {
      keys: ["j", "down"],
      help: "Next task in the list",
      ...overview,
      run: (cockpit) => stepList(cockpit, 1),
    },
    up: { keys: ["k", "up"], help: "Previous task", ...overview, run: (cockpit) => stepList(cockpit, -1) },
    right: {
      keys: ["l", "right"],
      help: "Next pane",
      ...overview,
      run: (cockpit) => stepPanes(cockpit, 1, "pane"),
    },
    left: {
      keys: ["h", "left"],
      help: "Previous pane",
      ...overview,
      run: (cockpit) => stepPanes(cockpit, -1, "pane"),
    },
    nextPage: {
      keys: ["]", "pagedown"],
      help: "Next page of panes",
      ...overview,
      run: (cockpit) => stepPanes(cockpit, 1, "page"),
    },
    previousPage: {
      keys: ["[", "pageup"],
      help: "Previous page",
      ...overview,
      run: (cockpit) => stepPanes(cockpit, -1, "page"),
    },
    next: {
      keys: ["tab"],
      help: "Next task, also zoomed",
      modes: ON_A_TASK,
      keyOnly: true,
      run: (cockpit) => stepList(cockpit, 1),
    },
    previous: {
      keys: ["shift+tab"],
      help: "Previous task, likewise",
      modes: ON_A_TASK,
      keyOnly: true,
      run: (cockpit) => stepList(cockpit, -1),
    },
    news: { keys: ["s"], help: "Since your last visit", modes: WATCHING, run: showNews },
  }),
];
