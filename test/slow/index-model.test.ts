import { expect, test } from "vitest";
import { chooseModel } from "../../src/engine/services/index/client.ts";
import { indexed } from "../index/harness.ts";
import { scratchFolder } from "../support/world.ts";

const embeddings = process.env.PITWALL_TEST_EMBEDDINGS ?? "sentence-transformers/all-MiniLM-L6-v2";

test("a real model from the hub finds code by its meaning", async () => {
  const env = { HF_ENDPOINT: process.env.HF_ENDPOINT };
  const model = chooseModel({ embeddings }, env, { configFolder: "/", cache: scratchFolder() });
  const { ask, paths } = indexed(
    {
      "a.py": "def remove_picture(image):\n    image.erase()\n",
      "b.py": "def charge_payment(money, price):\n    money.pay(price)\n",
      "c.py": "def start_automobile(vehicle):\n    vehicle.drive()\n",
    },
    { model },
  );
  expect((await ask("status", { action: "wait" })).vectors).toMatchObject({ state: "ready", reason: null });
  const wanted = { "delete photo": "a.py", "cash cost": "b.py", "car truck": "c.py" };
  for (const [query, file] of Object.entries(wanted)) {
    expect(await paths(query, { model: null })).toEqual([]);
    expect((await paths(query))[0]).toBe(file);
  }
});
