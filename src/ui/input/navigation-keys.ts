import { closePage, openDeferred } from "../actions/feedback.ts";
import { stepList, stepPages, stepPanes, stepView, zoomOn } from "../actions/navigation.ts";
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
import { type BindingOptions, moveKey, onTask, section, setsState } from "./section.ts";

// The keys that move between tasks and views, and within a sheet.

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
      keys: ["escape", "q"],
      label: "close",
      help: "Close a page",
      contexts: ["pager"],
      run: closePage,
    },
    down: moveKey(["j", "down"], "Next task in the list", stepList, 1),
    up: moveKey(["k", "up"], "Previous task", stepList, -1),
    right: moveKey(["l", "right"], "Next pane", stepPanes, 1),
    left: moveKey(["h", "left"], "Previous pane", stepPanes, -1),
    nextPage: moveKey(["]", "pagedown"], "Next page of panes", stepPages, 1),
    previousPage: moveKey(["[", "pageup"], "Previous page", stepPages, -1),
    next: { ...moveKey(["tab"], "Next task, also zoomed", stepList, 1), contexts: TASK_CONTEXTS },
    previous: { ...moveKey(["shift+tab"], "Previous task, likewise", stepList, -1), contexts: TASK_CONTEXTS },
    news: { keys: ["s"], help: "Since your last visit", contexts: MAIN_CONTEXTS, run: showRecap },
  }),
];

export const READING = section("Reading", "read", ["zoom", "pager"], {
  next: { ...moveKey(["n"], "Next match", findNext, 1), label: "next match", enabled: isSearching },
  previous: { ...moveKey(["N"], "Previous match", findNext, -1), label: "previous", enabled: isSearching },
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
  down: moveKey(["j", "down"], "A row down", moveCursor, 1),
  up: moveKey(["k", "up"], "A row up", moveCursor, -1),
  pageDown: moveKey(["space", "pagedown"], "A page down", scrollPages, 1),
  pageUp: moveKey(["b", "pageup"], "A page up", scrollPages, -1),
  forward: moveKey(["]"], "Next file or message", jumpToLandmark, 1),
  back: moveKey(["["], "The one before", jumpToLandmark, -1),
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
  next: moveKey(["l", "right"], "Next view", stepView, 1),
  previous: moveKey(["h", "left"], "Previous view", stepView, -1),
});

function isSearching(state: CockpitState): boolean {
  return !!activeViewState(state)?.search;
}
