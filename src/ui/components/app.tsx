import { Box, Text } from "ink";
import type { ReactNode } from "react";
import { statusRow } from "../content/status.ts";
import { SMALLEST_SCREEN } from "../layout.ts";
import { sceneOf } from "../scene.ts";
import type { Cockpit } from "../store.ts";
import { styled } from "../text/style.ts";
import { CockpitContext, useCockpit, useShape } from "./context.ts";
import { Docks } from "./docks.tsx";
import { Footer } from "./footer.tsx";
import { Inbox } from "./inbox.tsx";
import { Overview } from "./overview.tsx";
import { MouseZones, Painted } from "./painted.tsx";
import { Pager } from "./sheet.tsx";
import { Welcome } from "./welcome.tsx";
import { Zoom } from "./zoom.tsx";

const STAGES = {
  welcome: Welcome,
  overview: Overview,
  inbox: Inbox,
  zoom: Zoom,
  pager: Pager,
  nothing: () => null,
};
const INBOX_WIDTH = 12;

export function App({ cockpit }: { cockpit: Cockpit }): ReactNode {
  return (
    <CockpitContext value={cockpit}>
      <Board />
    </CockpitContext>
  );
}

function Board(): ReactNode {
  const { store } = useCockpit();
  const shape = useShape((state) => {
    const scene = sceneOf(state);
    return (
      scene && {
        ...state.size,
        shows: scene.shows,
        stage: scene.stage,
        status: scene.status,
        banner: scene.banner,
        footer: scene.footer,
      }
    );
  });
  if (!shape)
    return (
      <Text>{`The cockpit needs a window of ${SMALLEST_SCREEN.cols}x${SMALLEST_SCREEN.rows} or more.`}</Text>
    );
  const { cols, rows, shows, stage, status, banner, footer } = shape;
  const Stage = STAGES[shows];
  const inbox = { ...status, x: cols - INBOX_WIDTH, width: INBOX_WIDTH };
  return (
    <Box width={cols} height={rows}>
      <Painted rect={status} rows={(moment) => [statusRow(moment, cols)]} />
      <MouseZones
        zones={() => [{ rect: inbox, click: () => store.setState({ inbox: true, pager: null }) }]}
      />
      <Painted rect={banner.rect} rows={() => banner.rows.map((row) => styled(` ${row}`, "magenta"))} />
      <Stage rect={stage} />
      <Docks />
      <Footer rect={footer} />
    </Box>
  );
}
