import { Box, Text } from "ink";
import type { ReactNode } from "react";
import { perform } from "../input/dispatch.ts";
import { sceneOf } from "../render/scene.ts";
import { statusBar } from "../render/status.ts";
import { welcomeRows } from "../render/welcome.ts";
import { enabledBindings, type KeyBinding, keyHint } from "../state/keymap.ts";
import { memoizeByWidth } from "../state/memo.ts";
import type { Cockpit, CockpitState, Snapshot } from "../state/store.ts";
import { inside, MIN_SCREEN, type Rect } from "../terminal/layout.ts";
import type { MouseZone, Patch } from "../terminal/screen.ts";
import { safeLine, styled, truncate, widthOf } from "../text/lines.ts";
import { Docks, Inbox } from "./docks.tsx";
import { Overview } from "./overview.tsx";
import {
  CockpitContext,
  Drawing,
  Frame,
  MouseArea,
  MouseZones,
  Painted,
  useCockpit,
  useSelector,
} from "./primitives.tsx";
import { Pager, Zoom } from "./zoom.tsx";

// The root component, with the status bar, the welcome screen and the footer.

const STAGES = {
  welcome: Welcome,
  overview: Overview,
  inbox: Inbox,
  zoom: Zoom,
  pager: Pager,
  nothing: () => null,
};

const INBOX_WIDTH = 12;
const WELCOME_WIDTH = 66;
const FOOTER_GAP = 2;

interface FooterItem {
  x: number;
  text: string;
  binding?: KeyBinding;
}

export function App({ cockpit }: { cockpit: Cockpit }): ReactNode {
  return (
    <CockpitContext value={cockpit}>
      <Root />
    </CockpitContext>
  );
}

function Welcome({ rect }: { rect: Rect }): ReactNode {
  const body = inside(rect);
  const width = Math.min(WELCOME_WIDTH, body.width);
  function rows({ state }: Snapshot): string[] {
    const text = welcomeRows(state, width);
    return [...Array<string>(Math.max(0, Math.floor((body.height - text.length) / 2))).fill(""), ...text];
  }
  return (
    <>
      <Frame rect={rect} />
      <Painted rect={{ ...body, x: body.x + Math.floor((body.width - width) / 2), width }} rows={rows} />
    </>
  );
}

function Footer({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const placeOf = ({ x, text }: FooterItem): Rect => ({ ...rect, x, width: widthOf(text) });
  const draw = ({ state }: Snapshot): Patch[] =>
    footerItems(state, rect.width).map((item) => ({ rect: placeOf(item), rows: [item.text] }));
  const zones = ({ state }: Snapshot): MouseZone[] =>
    footerItems(state, rect.width).map((item) => ({
      rect: placeOf(item),
      click: () =>
        item.binding && perform(cockpit, item.binding, { name: "click", text: "", inBurst: false }),
    }));
  return (
    <>
      <Drawing draw={draw} />
      <MouseZones zones={zones} />
    </>
  );
}

function Root(): ReactNode {
  const { store } = useCockpit();
  const layout = useSelector((state) => {
    const scene = sceneOf(state);
    if (!scene) return null;
    const { shows, stage, status, banner, footer } = scene;
    return { ...state.size, shows, stage, status, banner, footer };
  });
  if (!layout)
    return <Text>{`The cockpit needs a window of ${MIN_SCREEN.cols}x${MIN_SCREEN.rows} or more.`}</Text>;
  const { cols, rows, shows, stage, status, banner, footer } = layout;
  const Stage = STAGES[shows];
  const inbox = { ...status, x: cols - INBOX_WIDTH, width: INBOX_WIDTH };
  return (
    <Box width={cols} height={rows}>
      <Painted rect={status} rows={(snapshot) => [statusBar(snapshot, cols)]} />
      <MouseArea rect={inbox} click={() => store.setState({ inbox: true, pager: null })} />
      <Painted rect={banner.rect} rows={() => banner.rows.map((row) => styled(` ${row}`, "magenta"))} />
      <Stage rect={stage} />
      <Docks />
      <Footer rect={footer} />
    </Box>
  );
}

/** The hint, then as many enabled keys as fit. The keys of the "Cockpit" section are aligned right. */
const footerItems = memoizeByWidth((state: CockpitState, width): FooterItem[] => {
  const taken = new Set<string | undefined>();
  const keys = enabledBindings(state)
    .filter(({ keys: [key] }) => !taken.has(key) && taken.add(key))
    .map((binding) => ({ binding, text: keyHint(binding, state) }))
    .filter(({ binding, text }) => text && !binding.answers);
  const isOwn = ({ binding }: (typeof keys)[number]): boolean => binding.section === "Cockpit";
  const own = state.hint === null ? keys.filter(isOwn) : [];
  const hint =
    state.hint === null
      ? []
      : [{ text: styled(truncate(safeLine(state.hint), width - 2), "yellow", "bold") }];
  const right = width + 1 - own.reduce((sum, { text }) => sum + widthOf(text) + FOOTER_GAP, 0);
  const left = layOut([...hint, ...keys.filter((key) => !isOwn(key))], 1);
  return [...left.filter(({ x, text }) => x + widthOf(text) + FOOTER_GAP <= right), ...layOut(own, right)];
});

function layOut(items: Omit<FooterItem, "x">[], x: number): FooterItem[] {
  return items.map((item) => ({
    ...item,
    x: (x += widthOf(item.text) + FOOTER_GAP) - widthOf(item.text) - FOOTER_GAP,
  }));
}
