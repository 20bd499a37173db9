import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

// What a screen had loaded and where it was scrolled to, so that Back finds it as it was left.

/** Past this, what was changed longest ago is forgotten. */
const MAX_KEPT = 300;

const kept = new Map<string, unknown>();

type Update<Value> = Value | ((known: Value) => Value);

/** Like `useState`, but the value outlives its component. A component keeps one key for its life. */
export function useKept<Value>(key: string, initial: Value): [Value, (update: Update<Value>) => void] {
  const [value, setValue] = useState(() => (kept.has(key) ? (kept.get(key) as Value) : initial));
  useLayoutEffect(() => keep(key, value), [value]);
  return [value, setValue];
}

/** For a list that scrolls. With `followsWithinPx`, it opens at its end unless it was left further from there. */
export function useKeptScroll(place: string, followsWithinPx?: number): RefObject<HTMLDivElement | null> {
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const list = ref.current;
    if (!list) return undefined;
    const key = `scroll ${place}`;
    const top = kept.get(key);
    list.scrollTop = typeof top === "number" ? top : followsWithinPx ? list.scrollHeight : 0;
    const note = (): void =>
      keep(key, followsWithinPx && distanceToEnd(list) < followsWithinPx ? null : list.scrollTop);
    list.addEventListener("scroll", note);
    return () => list.removeEventListener("scroll", note);
  }, [place]);
  return ref;
}

export function distanceToEnd({ scrollHeight, scrollTop, clientHeight }: HTMLElement): number {
  return scrollHeight - scrollTop - clientHeight;
}

function keep(key: string, value: unknown): void {
  kept.delete(key);
  kept.set(key, value);
  const [oldest = key] = kept.keys();
  if (kept.size > MAX_KEPT) kept.delete(oldest);
}
