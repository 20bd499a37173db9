import { type StoreApi, createStore } from "zustand/vanilla";
import type { Client } from "../protocol/client.ts";
import type { Drift } from "../protocol/drift.ts";
import type { LogEntry } from "../protocol/events.ts";
import type { Preferences } from "../protocol/preferences.ts";
import { EMPTY_STATE, type State, type Task } from "../protocol/state.ts";
import type { ProjectView } from "../protocol/views.ts";
import type { PaneFrame } from "../protocol/wire.ts";
import type { Dialog, Entry } from "./dialogs.ts";
import type { Findings, Host } from "./host.ts";
import type { Binding } from "./input/bindings/binding.ts";
import type { Size } from "./layout.ts";
import type { Content, Reader } from "./sheets/sheet.ts";
import { Canvas } from "./terminal/canvas.ts";
import type { View } from "./views/view.ts";

/** The request for approval that is in front of the person. */
export interface Reading {
  approval: string;
  /** When it came on screen. Null while something covers it. */
  since: number | null;
  top: number;
  seenEnd: boolean;
}

export interface Message {
  kind: "error" | "notice" | "news";
  text: string;
}

/** What the screen is laid out from. */
export interface CockpitState {
  engine: State;
  offline: boolean;
  project: ProjectView | null;
  /** Why no task can start in this folder. */
  noProject: string | null;
  /** What the first run has found, and whether the person has settled the check. */
  firstRun: { findings: Findings | null; checkChosen: boolean };
  /** What the index is busy with. */
  indexing: string | null;
  /** By task. */
  drift: Record<string, Drift>;
  /** The named agents that a new task can choose from. */
  agents: string[];
  size: Size;
  /** The display has ASCII alone, or is the plain one. */
  limits: Pick<Preferences, "ascii" | "plain">;
  banner: string | null;
  /** With the person's own keys. */
  bindings: Binding[];
  /** When the person last had a cockpit open. */
  lastVisit: number;
  /** The terminal is lent to a shell or an editor. */
  away: boolean;
  lastKeyAt: number;
  selected: string | null;
  showsArchived: boolean;
  inbox: boolean;
  zoom: { view: View; reader: Reader } | null;
  pager: { title: string; content: Content; reader: Reader } | null;
  dialog: Dialog | null;
  /** The fields that the person has changed, by form and name. */
  drafts: Record<string, Record<string, Entry>>;
  /** What the person has sent, the latest last. */
  history: string[];
  /** How many forms have been sent. One may change what no event tells of, such as a project's notes. */
  sent: number;
  reading: Reading | null;
  message: Message | null;
  /** What would have opened over the person's work, and waits for a key instead. */
  setAside: { label: string; open: () => void } | null;
  /** A few words in the footer, for a moment. */
  hint: string | null;
}

/** What changes too fast for Ink, and goes to the painter alone. Tables are keyed by task. */
interface LiveState {
  frames: Record<string, PaneFrame>;
  /** A stretch of each conversation on screen: its end, unless the task is `pinned`. */
  logs: Record<string, LogEntry[]>;
  /** The task in whose conversation the person has gone so far back that the end is not loaded. */
  pinned: string | null;
  /** What the zoomed view has loaded. */
  content: { task: string; view: View; blocks: Content } | null;
}

/** All that a frame is drawn from. */
export interface Moment {
  state: CockpitState;
  live: LiveState;
  now: number;
}

/** A task at one moment. */
export type Subject = Moment & { task: Task };

export interface Cockpit {
  store: StoreApi<CockpitState>;
  live: StoreApi<LiveState>;
  canvas: Canvas<Moment>;
  /** The connection of the moment. */
  client: Client;
  host: Host;
}

export type Action = (cockpit: Cockpit) => Promise<void> | void;

type Opening = Pick<CockpitState, "size" | "limits" | "banner" | "bindings" | "lastVisit" | "history">;

export function createCockpit(client: Client, host: Host, opening: Opening): Cockpit {
  const store = createStore<CockpitState>(() => ({
    ...opening,
    engine: EMPTY_STATE,
    offline: false,
    project: null,
    noProject: null,
    firstRun: { findings: null, checkChosen: false },
    indexing: null,
    drift: {},
    agents: [],
    away: false,
    lastKeyAt: 0,
    selected: null,
    showsArchived: false,
    inbox: false,
    zoom: null,
    pager: null,
    dialog: null,
    drafts: {},
    sent: 0,
    reading: null,
    message: null,
    setAside: null,
    hint: null,
  }));
  const live = createStore<LiveState>(() => ({ frames: {}, logs: {}, pinned: null, content: null }));
  return { store, live, canvas: new Canvas(), client, host };
}

export function momentOf({ store, live, host }: Cockpit): Moment {
  return { state: store.getState(), live: live.getState(), now: host.now() };
}
