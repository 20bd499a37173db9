import { copy, toggleMark } from "../../actions/copy.ts";
import {
  jumpToEnd,
  jumpToLandmark,
  jumpToStart,
  moveCursor,
  openBlock,
  scrollPages,
  toggleFolds,
} from "../../actions/reading.ts";
import { composeSearch, findNext } from "../../actions/search.ts";
import { frontReader, updateReader } from "../../sheets/front.ts";
import type { CockpitState } from "../../store.ts";
import { type Mode, section } from "./binding.ts";

const modes: Mode[] = ["zoom", "pager"];
const motion = { modes, keyOnly: true };
const searching = { ...motion, able: (state: CockpitState) => !!frontReader(state)?.search };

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
    able: (state) => !!(frontReader(state)?.search ?? frontReader(state)?.mark),
    run: (cockpit) => updateReader(cockpit, { search: null, mark: null }),
  },
  search: { keys: ["/"], label: "search", help: "Search this view", modes, run: composeSearch },
  copy: { keys: ["Y"], label: "copy", help: "Copy the item or marked", modes, run: copy },
  mark: { keys: ["V"], help: "Mark from here", modes, run: toggleMark },
  open: { keys: ["enter"], help: "Open or act on the item", ...motion, run: openBlock },
  unfold: { keys: ["o"], help: "Unfold or fold all", modes: ["zoom"], run: toggleFolds },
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
