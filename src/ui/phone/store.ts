import { createStore } from "zustand/vanilla";
import type { Client } from "../../protocol/client.ts";
import type { State } from "../../protocol/state.ts";
import type { PaneFrame } from "../../protocol/wire.ts";

export interface PageState {
  /** Null until the first snapshot. While the page is offline, the last that it knew. */
  engine: State | null;
  /** Null while offline. */
  client: Client | null;
  /** Why the engine turns this device away. */
  refusal: string | null;
  /** Of the one task whose terminal is on screen. */
  frame: PaneFrame | null;
}

export const store = createStore<PageState>(() => ({
  engine: null,
  client: null,
  refusal: null,
  frame: null,
}));

export type Shown = PageState & { engine: State };

/** A part of the page. It is made once, and brought up to date after every change. */
export interface View {
  element: HTMLElement;
  update(state: Shown): void;
  close?(): void;
}
