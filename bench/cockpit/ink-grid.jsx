// What the cockpit is measured against: the same eight terminals, from the same engine, as plain Ink text.
import { Box, render, Text, useInput } from "ink";
import { useEffect, useState } from "react";
import { connect } from "../../src/cli/shared/connect.ts";

const COLUMNS = 4;
const PANE = { width: 50, height: 24 };

const client = await connect({ channel: "bench" });
const tasks = (await client.request("task.list", {})).filter(({ state }) => state === "running");

function Grid() {
  const [screens, setScreens] = useState({});
  const [selected, setSelected] = useState(0);
  useInput(() => setSelected((index) => (index + 1) % tasks.length));
  useEffect(() => {
    client.on("pane", ({ task, screen }) => setScreens((before) => ({ ...before, [task]: screen })));
    const panes = tasks.map(({ uid }) => ({ task: uid, cols: PANE.width - 2, rows: PANE.height - 3 }));
    client.request("panes.watch", { panes });
  }, []);
  return (
    <Box flexWrap="wrap" width={COLUMNS * PANE.width}>
      {tasks.map(({ id, uid, title }, index) => (
        <Box key={id} {...PANE} flexDirection="column" borderStyle={index === selected ? "bold" : "round"}>
          <Text bold={index === selected}>{`${id} ${title}`}</Text>
          <Text>{screens[uid]?.join("\n")}</Text>
        </Box>
      ))}
    </Box>
  );
}

render(<Grid />);
