import { expect, test } from "vitest";
import { playbook } from "../../src/standin/script.ts";
import { createWorld, writeFiles } from "../support/world.ts";
import { startLocalEngine } from "../support/local-engine.ts";

const FILES = {
  "tax.py": "def vat_rate(country):\n    return 0.2\n",
  "cart.py": "from tax import vat_rate\n\ndef total(cart):\n    return vat_rate(cart)\n",
  "app.py": "import cart\n\ndef checkout():\n    cart.total(1)\n",
};

test("search and graph answer from the command line", async () => {
  const { json, pitwall, repo } = await createWorld({ files: FILES });
  expect((await json("index", "--status")).state).toBe("idle");
  const piped = await pitwall(["search", "-", "--limit", "1", "--json"], {
    input: "The VAT rate is wrong\n\nFor every country.",
  });
  expect(JSON.parse(piped.stdout)).toMatchObject([
    { path: "tax.py", line: 1, symbol: "vat_rate", score: expect.any(Number) },
  ]);
  expect(piped.stderr).toContain("keywords and the graph only");
  expect(await json("graph", "callers", "vat_rate")).toMatchObject([
    { path: "cart.py", line: 4, symbol: "total" },
  ]);
  expect((await pitwall(["graph", "path", "checkout", "vat_rate"])).stdout).toBe(
    "app.py:3  checkout\ncart.py:3  total\ntax.py:1  vat_rate\n",
  );

  writeFiles(repo, { "lib/evil.py": "def paint(colour='\x1b[31m'): pass\n" });
  const outline = await pitwall(["graph", "outline", "evil.py"], { cwd: `${repo}/lib` });
  expect(outline.stdout).toBe("1-1 def paint(colour='\\x1b[31m')\n");
  expect(await json("index", "--rebuild")).toMatchObject({
    state: "ready",
    files: { total: 4 },
    vectors: { state: "off" },
  });

  expect(await pitwall(["search", " "])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("The query is empty"),
  });
  expect(await pitwall(["search", "vat", "--limit", "many"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("whole number"),
  });
  expect(await pitwall(["graph", "callees", "totl"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("The closest is total"),
  });
});

test("an agent starts with the map and the matches, and searches its own edits", async () => {
  const call = (name, input) => ({ calls: [{ name, input }] });
  const steps = [
    call("bash", {
      command:
        "printf 'from tax import vat_rate\\ndef refund():\\n    vat_rate(1)\\n' > refund.py; rm cart.py",
    }),
    call("search", { query: "refund" }),
    call("graph", { symbol: "vat_rate" }),
    call("outline", { path: "cart.py" }),
    { text: "Done." },
  ];
  const engine = await startLocalEngine({
    files: { ...FILES, "deps/rates.py": "def vat_rate_table():\n    pass\n" },
    script: playbook({ VAT: steps, Other: [{ text: "Done." }] }),
  });
  try {
    await engine.request("index.status", { action: "wait" });
    expect((await engine.run("Fix the VAT rate")).state).toBe("done");
    const { messages } = engine.model.requests.at(-1).body;
    const [project, goal, ...rest] = messages[0].content.map(({ text }) => text);
    expect(project).toContain("tax.py\n  def vat_rate(country)");
    expect(project).not.toContain("vat_rate_table");
    expect(goal).toContain("Fix the VAT rate");
    expect(rest.at(-1)).toMatch(/best matches.*\ntax\.py:1-2/);

    const [, found, callers, outline] = messages
      .flatMap(({ content }) => content)
      .filter(({ type }) => type === "tool_result");
    expect(found.content).toMatch(/^refund\.py:2-3 {2}def refund\(\)/);
    expect(callers.content).toBe("refund.py:3  refund");
    expect(outline).toMatchObject({
      is_error: true,
      content: expect.stringContaining("cart.py is not in the index"),
    });

    expect((await engine.request("search", { query: "refund" })).items).toEqual([]);
    expect((await engine.request("search", { query: "refund", task: "t1" })).items[0].path).toBe("refund.py");

    await engine.run("Other work");
    expect(engine.model.requests.at(-1).body.messages[0].content[0].text).toBe(project);
  } finally {
    await engine.close();
  }
});
