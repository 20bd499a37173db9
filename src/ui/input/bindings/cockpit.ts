import { composeKey } from "../../actions/first-run.ts";
import { openPalette } from "../../actions/palette.ts";
import { showPage } from "../../actions/report.ts";
import { helpBlocks } from "../../content/help.ts";
import { ANY_PAGE, EVERYWHERE, WATCHING, section } from "./binding.ts";

export const COCKPIT = section("Cockpit", "cockpit", {
  palette: {
    keys: [":", "ctrl+p"],
    label: "commands",
    help: "Find a command or task",
    modes: ANY_PAGE,
    keyOnly: true,
    run: openPalette,
  },
  help: {
    keys: ["?"],
    label: "help",
    help: "List the keys",
    modes: WATCHING,
    run: (cockpit) =>
      showPage(cockpit, "Keys", (width, { state }) =>
        helpBlocks(state.bindings, width, state.limits.plain ? 1 : undefined),
      ),
  },
  key: { keys: [], help: "Give pitwall an API key", modes: WATCHING, run: composeKey },
  quit: {
    keys: ["q"],
    label: "quit",
    help: "Quit; agents carry on",
    modes: ["overview"],
    run: ({ host }) => host.quit(),
  },
  exit: {
    keys: ["ctrl+c"],
    help: "Quit from anywhere",
    modes: EVERYWHERE,
    keyOnly: true,
    run: ({ host }) => host.quit(),
  },
  suspend: { keys: ["ctrl+z"], help: "Suspend", modes: EVERYWHERE, run: ({ host }) => host.suspend() },
  redraw: { keys: ["ctrl+l"], help: "Redraw", modes: EVERYWHERE, run: ({ host }) => host.redraw() },
});
