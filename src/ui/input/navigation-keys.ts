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
import { ALL_CONTEXTS, MAIN_CONTEXTS, TASK_CONTEXTS } from "../state/keymap.ts";
import { activeViewState } from "../state/sheet.ts";
import type { CockpitState } from "../state/store.ts";
import { styled } from "../text/lines.ts";
import { VIEWS } from "../views/views.ts";
import { type BindingOptions, onTask, section, setsState } from "./section.ts";

// The keys that move between tasks and views, and within a sheet.

const searching = { keyOnly: true, enabled: (state: CockpitState) => !!activeViewState(state)?.search };
/** Some views have a letter as well as their number. */
const VIEW_LETTERS: Record<string, string> = { Changes: "d", Memory: "M", Cost: "$", Checkpoints: "u" };

/** Separate from the other navigation keys, since it comes first in the footer. */
export const DEFERRED_PAGE = section("Navigation", "go", ALL_CONTEXTS, {
  aside: {
    keys: ["ctrl+r"],
    label: ({ deferred }) => styled(deferred?.label ?? "", "yellow", "bold"),
    help: "Open the waiting page",
    enabled: ({ deferred }) => deferred !== null,
    run: openDeferred,
  },
});

export const NAVIGATION = [
  ...section("Navigation", "welcome", ["overview"], {
    next: {
      keys: ["enter"],
      help: "First run: the next step",
      keyOnly: true,
      enabled: (state) => sceneOf(state)?.shows === "welcome",
      run: takeNextStep,
    },
  }),
  ...section("Navigation", "go", ["overview"], {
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
      keyOnly: true,
      run: (cockpit) => stepList(cockpit, 1),
    },
    up: { keys: ["k", "up"], help: "Previous task", keyOnly: true, run: (cockpit) => stepList(cockpit, -1) },
    right: {
      keys: ["l", "right"],
      help: "Next pane",
      keyOnly: true,
      run: (cockpit) => stepPanes(cockpit, 1, "pane"),
    },
    left: {
      keys: ["h", "left"],
      help: "Previous pane",
      keyOnly: true,
      run: (cockpit) => stepPanes(cockpit, -1, "pane"),
    },
    nextPage: {
      keys: ["]", "pagedown"],
      help: "Next page of panes",
      keyOnly: true,
      run: (cockpit) => stepPanes(cockpit, 1, "page"),
    },
    previousPage: {
      keys: ["[", "pageup"],
      help: "Previous page",
      keyOnly: true,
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

export const READING = section("Reading", "read", ["zoom", "pager"], {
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
    keyOnly: true,
    enabled: (state) => !!(activeViewState(state)?.search ?? activeViewState(state)?.mark),
    run: (cockpit) => updateViewState(cockpit, { search: null, mark: null }),
  },
  search: { keys: ["/"], label: "search", help: "Search this view", run: openSearchForm },
  copy: { keys: ["Y"], label: "copy", help: "Copy the item or marked", run: copy },
  mark: { keys: ["V"], help: "Mark from here", run: toggleMark },
  open: { keys: ["enter"], help: "Open or act on the item", keyOnly: true, run: openBlock },
  unfold: { keys: ["o"], help: "Unfold or fold all", contexts: ["zoom"], run: toggleFolds },
  down: { keys: ["j", "down"], help: "A row down", keyOnly: true, run: (cockpit) => moveCursor(cockpit, 1) },
  up: { keys: ["k", "up"], help: "A row up", keyOnly: true, run: (cockpit) => moveCursor(cockpit, -1) },
  pageDown: {
    keys: ["space", "pagedown"],
    help: "A page down",
    keyOnly: true,
    run: (cockpit) => scrollPages(cockpit, 1),
  },
  pageUp: {
    keys: ["b", "pageup"],
    help: "A page up",
    keyOnly: true,
    run: (cockpit) => scrollPages(cockpit, -1),
  },
  forward: {
    keys: ["]"],
    help: "Next file or message",
    keyOnly: true,
    run: (cockpit) => jumpToLandmark(cockpit, 1),
  },
  back: { keys: ["["], help: "The one before", keyOnly: true, run: (cockpit) => jumpToLandmark(cockpit, -1) },
  start: { keys: ["g", "home"], help: "To the start", keyOnly: true, run: jumpToStart },
  end: { keys: ["G", "end"], help: "To the end, and follow", keyOnly: true, run: jumpToEnd },
});

export const VIEW_KEYS = section("Views of a task", "view", ["zoom"], {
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
  next: { keys: ["l", "right"], help: "Next view", keyOnly: true, run: (cockpit) => stepView(cockpit, 1) },
  previous: {
    keys: ["h", "left"],
    help: "Previous view",
    keyOnly: true,
    run: (cockpit) => stepView(cockpit, -1),
  },
});
