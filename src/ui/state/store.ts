import { createStore, type StoreApi } from "zustand/vanilla";
import type { AgentEntry } from "../../protocol/commands/agents.ts";
import type { Client } from "../../protocol/client.ts";
import type { LogEntry } from "../../protocol/events.ts";
import type { Comparison } from "../../protocol/overlaps.ts";
import type { ShippedAgent } from "../../protocol/hosted.ts";
import type { ProviderName } from "../../protocol/providers.ts";
import { EMPTY_STATE, type State, type Task } from "../../protocol/state.ts";
import type { Preferences } from "../../protocol/values.ts";
import type { Drift, ProjectView } from "../../protocol/views.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import type { Size } from "../terminal/layout.ts";
import { Canvas } from "../terminal/screen.ts";
import type { LoadedChanges } from "./changes.ts";
import type { Dialog, FieldDraft } from "./dialogs.ts";
import type { TaskChoices } from "./history.ts";
import type { KeyBinding } from "./keymap.ts";
import { type LandingState, NO_LANDING } from "./landing.ts";
import { keepPlaces, NO_OVERVIEW, type OverviewState } from "./places.ts";
import type { Content, Sidebar, ViewState } from "./sheet.ts";

/** The approval that is shown in full at the bottom of the screen. */
export interface ApprovalFocus {
  approval: string;
  /** When it came on screen. Null while something covers it. */
  since: number | null;
  /** Its scroll position. */
  top: number;
  seenEnd: boolean;
}

/** A box above the footer, which the next action closes. */
export interface Toast {
  kind: "error" | "notice" | "recap";
  text: string;
}

/** Whose files a `path:line` means: a task's, a commit's, or with neither the checkout's. */
export interface CodeVersion {
  task?: string;
  commit?: string;
}

interface Page {
  title: string;
  content: Content;
  viewState: ViewState;
  /** By default, that of the zoomed task. */
  version?: CodeVersion;
  /** Closing it returns to this one. */
  below: Page | null;
}

/** The state that React subscribes to, and that decides the layout. */
export interface CockpitState {
  engine: State;
  offline: boolean;
  project: ProjectView | null;
  /** Why no task can start in this folder. */
  noProject: string | null;
  /** The first run's diagnosis, and what the person has chosen so far. */
  firstRun: { diagnosis: Diagnosis | null; providerChosen: boolean; checkChosen: boolean };
  /** The index's progress, while it is being built. */
  indexing: string | null;
  /** How far each task is behind its base, by task id. */
  drift: Record<string, Drift>;
  /** Overlaps, conflicts and diffstat, by the id of each task that has unlanded changes. */
  comparisons: Record<string, Comparison>;
  /** The named agents that a new task can choose from. */
  agents: AgentEntry[];
  size: Size;
  displayOptions: Pick<Preferences, "ascii" | "plain">;
  banner: string | null;
  /** With the overrides of `cockpit.keys` applied. */
  bindings: KeyBinding[];
  /** In the order of their tabs. */
  views: View[];
  /** When the person last had a cockpit open. */
  lastVisit: number;
  /** A shell or an editor has the terminal. */
  terminalReleased: boolean;
  lastKeyAt: number;
  selected: string | null;
  showsArchived: boolean;
  overview: OverviewState;
  landing: LandingState;
  inbox: boolean;
  zoom: { view: View; viewState: ViewState } | null;
  pager: Page | null;
  dialog: Dialog | null;
  /** The fields that the person has changed, by form id and field name. */
  drafts: Record<string, Record<string, FieldDraft>>;
  /** What the person has sent, the latest last. */
  history: string[];
  /** What the new-task form remembers, by the project's root. */
  taskChoices: Record<string, TaskChoices>;
  /** Counted so that views reload: a form can change things that have no event, such as a project's notes. */
  formsSent: number;
  approvalFocus: ApprovalFocus | null;
  toast: Toast | null;
  /** A page that was not opened, as the person was busy elsewhere. The footer offers it. */
  deferred: { label: string; open: () => void } | null;
  /** Shown in the footer for a few seconds. */
  hint: string | null;
}

/** State that changes too fast for Ink, and that only the painter reads. Records are keyed by task id. */
interface LiveState {
  frames: Record<string, PaneFrame>;
  /** The loaded window of each conversation on screen. It reaches the end, unless the task is `pinned`. */
  logs: Record<string, LogEntry[]>;
  /** The task whose conversation is scrolled so far back that its end is not loaded. */
  pinned: string | null;
  /** What the zoomed view has loaded. */
  content: { task: string; view: View; blocks: Content } | null;
  changes: LoadedChanges | null;
}

/** Everything that one frame is drawn from. */
export interface Snapshot {
  state: CockpitState;
  live: LiveState;
  now: number;
}

export type TaskSnapshot = Snapshot & { task: Task };

export interface Cockpit {
  store: StoreApi<CockpitState>;
  live: StoreApi<LiveState>;
  canvas: Canvas<Snapshot>;
  /** Replaced after each reconnection. */
  client: Client;
  host: Host;
}

export type Action = (cockpit: Cockpit) => Promise<void> | void;

type InitialState = Pick<
  CockpitState,
  "size" | "displayOptions" | "banner" | "bindings" | "views" | "lastVisit" | "history"
>;

/** Whether the machine has what a first task needs. */
export type Diagnosis = Record<"key" | "sandbox", { ok: boolean; detail: string }> & {
  /** Those that are installed. */
  agents?: ShippedAgent[];
};

/** What the first run saves in the person's own config. */
export interface ProviderSetup {
  provider: ProviderName;
  model?: string;
  baseUrl?: string;
  keyCommand?: string;
}

/** The steps of the first run that act on the person's machine. */
export interface Onboarding {
  examine(): Promise<Diagnosis>;
  /** Lasts until the cockpit quits, and is not stored. */
  useKey(client: Client, provider: ProviderName, key: string): Promise<void>;
  saveProvider(setup: ProviderSetup): Promise<void>;
  saveCheck(root: string, check: string | null): void;
}

/** The process, terminal and desktop that the cockpit runs in. Tests replace it. */
export interface Host {
  now: () => number;
  /** Calls `run` after this long, unless the function that it returns is called first. */
  after: (ms: number, run: () => void) => () => void;
  bell: () => void;
  notify: (title: string, text: string) => void;
  copy: (text: string) => void;
  /** Called when the terminal reports its background colour. */
  setLight: (light: boolean) => void;
  redraw: () => void;
  suspend: () => Promise<void>;
  /** Releases the terminal while `run` uses it, as for a shell or an editor. */
  releaseTerminal: <Result>(run: () => Promise<Result> | Result) => Promise<Result>;
  quit: () => void;
  onboarding: Onboarding;
}

export type Direction = 1 | -1;

/** One tab of a zoomed task. */
export interface View {
  name: string;
  /** What its tab says, where that depends on the task. */
  nameFor?(task: Task): string;
  /** It grows, and stays scrolled to its end until the person scrolls back. */
  follows?: boolean;
  /** A wide screen shows the task's terminal beside it. */
  besideTerminal?: boolean;
  /** It is loaded again whenever the task prints. */
  streams?: boolean;
  /** Called again after the task's events. `width` is only for text that the engine wraps. */
  load(cockpit: Cockpit, task: Task, width: number): Promise<Content> | Content;
  /** Whether what it has loaded for the task as it was `before` still holds. */
  staysCurrent?(before: Task, after: Task): boolean;
  /** For content that changes without an event: how soon to reload it, if at all. */
  staleAfterMs?(cockpit: Cockpit, task: Task): number | null;
  /** A list beside it, where there is room. */
  sidebar?(snapshot: Snapshot, width: number, height: number): Sidebar;
  /** Shown before the task's title, wherever the view is scrolled to. */
  notice?(snapshot: Snapshot): string;
  /** Called when the person opens it on a task. What it returns is called when they leave. */
  enter?(cockpit: Cockpit): () => void;
  /** For a view that loads its parts as they are needed: loads the part with the search's next match. */
  loadMatch?(cockpit: Cockpit, direction: Direction): Promise<void>;
  /** For a view that loads only a window of something longer. */
  paging?: {
    loadMore(cockpit: Cockpit, task: Task, direction: Direction): Promise<void>;
    loadStart(cockpit: Cockpit, task: Task): Promise<void>;
    /** Loads the window with the next match, and returns the key of its block. */
    findMatch(cockpit: Cockpit, task: Task, pattern: RegExp, direction: Direction): Promise<string | null>;
  };
}

export function createCockpit(client: Client, host: Host, initial: InitialState): Cockpit {
  const store = createStore<CockpitState>(() => ({
    ...initial,
    engine: EMPTY_STATE,
    offline: false,
    project: null,
    noProject: null,
    firstRun: { diagnosis: null, providerChosen: false, checkChosen: false },
    indexing: null,
    drift: {},
    comparisons: {},
    agents: [],
    terminalReleased: false,
    lastKeyAt: 0,
    selected: null,
    showsArchived: false,
    overview: NO_OVERVIEW,
    landing: NO_LANDING,
    inbox: false,
    zoom: null,
    pager: null,
    dialog: null,
    drafts: {},
    taskChoices: {},
    formsSent: 0,
    approvalFocus: null,
    toast: null,
    deferred: null,
    hint: null,
  }));
  keepPlaces(store);
  const live = createStore<LiveState>(() => ({
    frames: {},
    logs: {},
    pinned: null,
    content: null,
    changes: null,
  }));
  return { store, live, canvas: new Canvas(), client, host };
}

export function snapshotOf({ store, live, host }: Cockpit): Snapshot {
  return { state: store.getState(), live: live.getState(), now: host.now() };
}
