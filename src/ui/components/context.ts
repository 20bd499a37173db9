import { isDeepStrictEqual } from "node:util";
import { createContext, use, useRef } from "react";
import { useStore } from "zustand";
import type { Cockpit, CockpitState } from "../store.ts";

export const CockpitContext = createContext<Cockpit | null>(null);

export function useCockpit(): Cockpit {
  const cockpit = use(CockpitContext);
  if (!cockpit) throw new Error("A cockpit component was rendered outside <App>.");
  return cockpit;
}

/**
 * Selects the few plain values that decide where boxes go and how their borders look. Every render makes Ink draw
 * the whole screen, so a component renders again only when these differ.
 */
export function useShape<Shape>(select: (state: CockpitState) => Shape): Shape {
  const last = useRef<{ shape: Shape }>(null);
  return useStore(useCockpit().store, (state) => {
    const shape = select(state);
    if (!last.current || !isDeepStrictEqual(last.current.shape, shape)) last.current = { shape };
    return last.current.shape;
  });
}
