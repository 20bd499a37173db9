import { openDeferred } from "../actions/feedback.ts";
import { stepList, stepPanes, stepView, zoomOn } from "../actions/navigation.ts";
import { takeNextStep } from "../actions/new-task.ts";
import { showRecap } from "../actions/recap.ts";
import {
  copy,
  findNext,
  jumpToEnd,
  jumpToLandmark,
  jumpToStart,
  moveCursor,
  openBlock,
  openSearchForm,
  scrollPages,
  toggleFolds,
  toggleMark,
  updateViewState,
} from "../actions/sheet.ts";
import { sceneOf } from "../render/scene.ts";
import {
  ALL_CONTEXTS,
  type KeyBinding,
  type KeyContext,
  MAIN_CONTEXTS,
  TASK_CONTEXTS,
} from "../state/keymap.ts";
import { activeViewState } from "../state/sheet.ts";
import type { CockpitState } from "../state/store.ts";
import { styled } from "../text/lines.ts";
import { VIEWS } from "../views/views.ts";
import { type BindingOptions, onTask, section, setsState } from "./section.ts";

// The keys that move between tasks and views, and within a sheet.

const overview: Pick<KeyBinding, "contexts" | "keyOnly"> = { contexts: ["overview"], keyOnly: true };
const contexts: KeyContext[] = ["zoom", "pager"];
const motion = { contexts, keyOnly: true };
const searching = { ...motion, enabled: (state: CockpitState) => !!activeViewState(state)?.search };
/** Some views have a letter as well as their number. */
const VIEW_LETTERS: Record<string, string> = { Changes: "d", Memory: "M", Cost: "$", Checkpoints: "u" };

/** Separate from the other navigation keys, since it comes first in the footer. */
export const DEFERRED_PAGE = section("Navigation", "go", {
  aside: {
    keys: ["ctrl+r"],
    label: ({ deferred }) => styled(deferred?.label ?? "", "yellow", "bold"),
    help: "Open the waiting page",
    contexts: ALL_CONTEXTS,
    enabled: ({ deferred }) => deferred !== null,
    run: openDeferred,
  },
});

export const NAVIGATION = [
  ...section("Navigation", "welcome", {
    next: {
      keys: ["enter"],
      help: "First run: the next step",
      ...overview,
      enabled: (state) => sceneOf(state)?.shows === "welcome",
      run: takeNextStep,
    },
  }),
  ...section("Navigation", "go", {
    dismiss: {
      keys: ["escape"],
      label: "dismiss",
      help: "Dismiss a message",
      contexts: [...TASK_CONTEXTS, "pager"],
      enabled: ({ toast, deferred }) => toast !== null || deferred !== null,
      run: setsState({ toast: null, deferred: null }),
    },
    zoom: {
      keys: ["enter"],
      label: "zoom",
      help: "Zoom in on the task",
      ...onTask((cockpit, { id }) => zoomOn(cockpit, id)),
      contexts: ["overview"],
    },
    back: {
      keys: ["escape", "q"],
      label: "back",
      help: "Back to the overview",
      contexts: ["zoom"],
      run: setsState({ zoom: null }),
    },
    close: {
      keys: ["escape", "q", "?"],
      label: "close",
      help: "Close a page",
      contexts: ["pager"],
      run: setsState({ pager: null }),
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
      contexts: TASK_CONTEXTS,
      keyOnly: true,
      run: (cockpit) => stepList(cockpit, 1),
    },
    previous: {
      keys: ["shift+tab"],
      help: "Previous task, likewise",
      contexts: TASK_CONTEXTS,
      keyOnly: true,
      run: (cockpit) => stepList(cockpit, -1),
    },
    news: { keys: ["s"], help: "Since your last visit", contexts: MAIN_CONTEXTS, run: showRecap },
  }),
];

export const READING = section("Reading", "read", {
  next: {
    keys: ["n"],
    label: "next match",
    help: "Next match",
    ...searching,
    run: (cockpit) => findNext(cockpit, 1),
  },
  previous: {
    keys: ["N"],
    label: "previous",
    help: "Previous match",
    ...searching,
    run: (cockpit) => findNext(cockpit, -1),
  },
  clear: {
    keys: ["escape"],
    label: "clear",
    help: "End a search or marking",
    ...motion,
    enabled: (state) => !!(activeViewState(state)?.search ?? activeViewState(state)?.mark),
    run: (cockpit) => updateViewState(cockpit, { search: null, mark: null }),
  },
  search: { keys: ["/"], label: "search", help: "Search this view", contexts, run: openSearchForm },
  copy: { keys: ["Y"], label: "copy", help: "Copy the item or marked", contexts, run: copy },
  mark: { keys: ["V"], help: "Mark from here", contexts, run: toggleMark },
  open: { keys: ["enter"], help: "Open or act on the item", ...motion, run: openBlock },
  unfold: { keys: ["o"], help: "Unfold or fold all", contexts: ["zoom"], run: toggleFolds },
  down: { keys: ["j", "down"], help: "A row down", ...motion, run: (cockpit) => moveCursor(cockpit, 1) },
  up: { keys: ["k", "up"], help: "A row up", ...motion, run: (cockpit) => moveCursor(cockpit, -1) },
  pageDown: {
    keys: ["space", "pagedown"],
    help: "A page down",
    ...motion,
    run: (cockpit) => scrollPages(cockpit, 1),
  },
  pageUp: {
    keys: ["b", "pageup"],
    help: "A page up",
    ...motion,
    run: (cockpit) => scrollPages(cockpit, -1),
  },
  forward: {
    keys: ["]"],
    help: "Next file or message",
    ...motion,
    run: (cockpit) => jumpToLandmark(cockpit, 1),
  },
  back: { keys: ["["], help: "The one before", ...motion, run: (cockpit) => jumpToLandmark(cockpit, -1) },
  start: { keys: ["g", "home"], help: "To the start", ...motion, run: jumpToStart },
  end: { keys: ["G", "end"], help: "To the end, and follow", ...motion, run: jumpToEnd },
});

export const VIEW_KEYS = section("Views of a task", "view", {
  ...Object.fromEntries(
    VIEWS.map((view, index) => [
      view.name.toLowerCase(),
      {
        keys: [VIEW_LETTERS[view.name] ?? [], String(index + 1)].flat(),
        label: ({ zoom }) => (view.name === "Changes" && !zoom ? "diff" : ""),
        help: view.name,
        ...onTask((cockpit, { id }) => zoomOn(cockpit, id, view)),
      } satisfies BindingOptions,
    ]),
  ),
  next: {
    keys: ["l", "right"],
    help: "Next view",
    contexts: ["zoom"],
    keyOnly: true,
    run: (cockpit) => stepView(cockpit, 1),
  },
  previous: {
    keys: ["h", "left"],
    help: "Previous view",
    contexts: ["zoom"],
    keyOnly: true,
    run: (cockpit) => stepView(cockpit, -1),
  },
});
