import type { ReactNode } from "react";
import { keyHint } from "../content/help.ts";
import { remembered } from "../content/memo.ts";
import { type Binding, usable } from "../input/bindings/binding.ts";
import { perform } from "../input/dispatch.ts";
import type { Rect } from "../layout.ts";
import type { CockpitState, Moment } from "../store.ts";
import type { Zone } from "../terminal/canvas.ts";
import { fit, safeLine, widthOf } from "../text/lines.ts";
import { styled } from "../text/style.ts";
import { useCockpit } from "./context.ts";
import { Drawing, MouseZones } from "./painted.tsx";

const GAP = 2;

interface Item {
  x: number;
  text: string;
  binding?: Binding;
}

export function Footer({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const placeOf = ({ x, text }: Item): Rect => ({ ...rect, x, width: widthOf(text) });
  const zones = ({ state }: Moment): Zone[] =>
    itemsOf(state, rect.width).map((item) => ({
      rect: placeOf(item),
      click: () =>
        item.binding && perform(cockpit, item.binding, { name: "click", text: "", inBurst: false }),
    }));
  return (
    <>
      <Drawing
        draw={({ state }) =>
          itemsOf(state, rect.width).map((item) => ({ rect: placeOf(item), rows: [item.text] }))
        }
      />
      <MouseZones zones={zones} />
    </>
  );
}

/** Any hint, then as many of the keys that apply now as fit. The cockpit's own stand at the right, and answers on their request. */
const itemsOf = remembered((state: CockpitState, width): Item[] => {
  const taken = new Set<string | undefined>();
  const keys = usable(state)
    .filter(({ keys: [key] }) => !taken.has(key) && taken.add(key))
    .map((binding) => ({ binding, text: keyHint(binding, state) }))
    .filter(({ binding, text }) => text && !binding.answers);
  const isOwn = ({ binding }: (typeof keys)[number]): boolean => binding.section === "Cockpit";
  const own = state.hint === null ? keys.filter(isOwn) : [];
  const hint =
    state.hint === null ? [] : [{ text: styled(fit(safeLine(state.hint), width - 2), "yellow", "bold") }];
  const right = width + 1 - own.reduce((sum, { text }) => sum + widthOf(text) + GAP, 0);
  const left = inARow([...hint, ...keys.filter((key) => !isOwn(key))], 1);
  return [...left.filter(({ x, text }) => x + widthOf(text) + GAP <= right), ...inARow(own, right)];
});

function inARow(items: Omit<Item, "x">[], x: number): Item[] {
  return items.map((item) => ({ ...item, x: (x += widthOf(item.text) + GAP) - widthOf(item.text) - GAP }));
}
