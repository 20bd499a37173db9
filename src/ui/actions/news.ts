import { dollars, headline } from "../../protocol/text.ts";
import { changedSinceVisit, newsLine, newsSummary } from "../content/news.ts";
import { keyOf } from "../input/key-names.ts";
import { messageRoom } from "../scene.ts";
import { type Block, headingBlock } from "../sheets/sheet.ts";
import { type Cockpit, momentOf } from "../store.ts";
import { fit, hang, paragraph, safeLine } from "../text/lines.ts";
import { dim } from "../text/style.ts";
import { zoomOn } from "./navigation.ts";
import { MESSAGE_TITLES, showPage } from "./report.ts";

const AWAY_MS = 30 * 60_000;

/** After time away, says what has happened. It covers nothing, so every key works as ever. */
export function greet(cockpit: Cockpit): void {
  const moment = momentOf(cockpit);
  const { state, now } = moment;
  const tasks = changedSinceVisit(moment);
  const left = state.lastVisit || Math.min(...tasks.map(({ createdAt }) => createdAt));
  if (tasks.length === 0 || now - left < AWAY_MS) return;
  const room = state.reading ? 0 : messageRoom(state) - 2;
  const lines = tasks
    .slice(0, Math.max(0, room))
    .map((task) => fit(safeLine(newsLine(moment, task)), state.size.cols - 4));
  const text = [`${newsSummary(moment)} ${keyOf(state, "go.news")} shows more.`, ...lines].join("\n");
  cockpit.store.setState({ message: { kind: "news", text } });
}

export function showNews(cockpit: Cockpit): void {
  showPage(cockpit, MESSAGE_TITLES.news, (width, moment) => [
    headingBlock(newsSummary(moment), width, true),
    ...changedSinceVisit(moment).map((task): Block => {
      const line = `${newsLine(moment, task)}; ${dollars(task.usage.usd)}`;
      const details = [headline(task.result ?? "", 300), ...task.findings].filter(Boolean);
      return {
        key: task.id,
        rows: [
          ...paragraph(line, width),
          ...hang(
            details.flatMap((detail) => paragraph(detail, width - 2)),
            "  ",
          ).map(dim),
        ],
        text: [line, ...details].join("\n"),
        landmark: true,
        action: { label: "zoom", run: () => zoomOn(cockpit, task.id) },
      };
    }),
  ]);
}
