import { describe, expect, test } from "vitest";
import { indexed } from "./harness.ts";

describe("calls resolve past a namesake", () => {
  test("in TypeScript, through barrels, aliases, tsconfig paths, types and bases", async () => {
    const { edges } = indexed({
      "tsconfig.json": `{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } }, /* a comment */ }`,
      "src/lib/store.ts": `
        class Base { close() {} }
        export class Store extends Base { get(key: string) {} }
        export async function open(): Promise<Store> { return new Store(); }
        export default function reset() {}`,
      "src/lib/index.ts": `export * from "./store.js"; export { open as connect } from "./store";`,
      "src/decoy.ts": `export function open() {} export class Other { get() {} close() {} }`,
      "src/main.ts": `
        import { connect as dial, type Store } from "@/lib";
        import wipe from "./lib/store";
        interface Job { store: Store }
        export async function main() { const store = await dial(); store.close(); wipe(); }
        export const read = ({ store }: Job) => store.get("a");`,
    });
    expect(await edges("callees", "main")).toEqual([
      "src/lib/store.ts open",
      "src/lib/store.ts Base.close",
      "src/lib/store.ts reset",
    ]);
    expect(await edges("callers", "store.ts:open")).toEqual(["src/main.ts main"]);
    expect(await edges("callers", "reset")).toEqual(["src/main.ts main"]);
    expect(await edges("callers", "Store.get")).toEqual(["src/main.ts read"]);
    expect(await edges("callers", "decoy.ts:open")).toEqual([]);
    expect(await edges("callers", "Other.get")).toEqual([]);
  });

  test("in TSX and CommonJS", async () => {
    const { edges } = indexed({
      "row.tsx": `export const Row = () => <li />;`,
      "list.tsx": `import { Row } from "./row"; export function List() { return <ul><Row /></ul>; }`,
      "sum.js": `exports.sum = function () {};`,
      "run.js": `function run() {}\nmodule.exports = run;`,
      "decoy.js": `function sum() {} function run() {}`,
      "use.js": `const { sum } = require("./sum"); const go = require("./run"); function total() { sum(); go(); }`,
    });
    expect(await edges("callers", "Row")).toEqual(["list.tsx List"]);
    expect(await edges("callees", "total")).toEqual(["sum.js sum", "run.js run"]);
  });

  test("in Python, through packages, relative imports, self and super", async () => {
    const { edges } = indexed({
      "src/shop/__init__.py": "from .cart import Cart\n",
      "src/shop/base.py": "class Base:\n    def save(self): pass\n",
      "src/shop/tax.py": "def rate(): pass\n",
      "src/shop/cart.py": [
        "from . import tax",
        "from .base import Base as Parent",
        "class Cart(Parent):",
        "    def __init__(self): pass",
        "    def save(self):",
        "        super().save()",
        "        self.total()",
        "    def total(self): return tax.rate()",
      ].join("\n"),
      "decoy.py": "def rate(): pass\n",
      "app.py": "import shop\ndef buy():\n    cart = shop.Cart()\n    cart.save()\n",
    });
    expect(await edges("callees", "Cart.save")).toEqual([
      "src/shop/base.py Base.save",
      "src/shop/cart.py Cart.total",
    ]);
    expect(await edges("callees", "buy")).toEqual(["src/shop/cart.py Cart", "src/shop/cart.py Cart.save"]);
    expect(await edges("callers", "shop.tax.rate")).toEqual(["src/shop/cart.py Cart.total"]);
    expect(await edges("callers", "Cart.__init__")).toEqual(["app.py buy"]);
  });

  test("in Go, through the module's name, packages and receivers", async () => {
    const { edges } = indexed({
      "go.mod": "module example.com/shop\n",
      "store/store.go":
        "package store\ntype Store struct{}\nfunc Open() (*Store, error) { return nil, nil }\n",
      "store/get.go":
        "package store\nfunc (s *Store) Get() { s.lock(); Open() }\nfunc (s *Store) lock() {}\n",
      "decoy/decoy.go": "package decoy\ntype Store struct{}\nfunc Open() {}\nfunc (s Store) Get() {}\n",
      "main.go":
        'package main\nimport "example.com/shop/store"\nfunc main() {\n\ts, _ := store.Open()\n\ts.Get()\n}\n',
    });
    expect(await edges("callees", "main")).toEqual(["store/store.go Open", "store/get.go Store.Get"]);
    expect(await edges("callees", "get.go:Get")).toEqual(["store/get.go Store.lock", "store/store.go Open"]);
  });

  test("in Rust, through use, modules, impl blocks and macros", async () => {
    const { edges } = indexed({
      "src/store.rs":
        "pub struct Store;\nimpl Store {\n pub fn new() -> Self { Store }\n pub fn get(&self) { self.lock(); }\n fn lock(&self) {}\n}\n",
      "src/text/mod.rs": "pub fn trim() {}\npub fn pad() { crate::decoy::trim(); }\n",
      "src/decoy.rs": "pub fn trim() {}\npub struct Other;\nimpl Other { pub fn get(&self) {} }\n",
      "src/main.rs":
        'mod decoy; mod store; mod text;\nuse crate::{store::Store as Db};\nfn main() { let db = Db::new(); db.get(); println!("{}", text::trim()); }\n',
    });
    expect(await edges("callees", "main")).toEqual([
      "src/store.rs Store.new",
      "src/store.rs Store.get",
      "src/text/mod.rs trim",
    ]);
    expect(await edges("callers", "Store::lock")).toEqual(["src/store.rs Store.get"]);
    expect(await edges("callees", "pad")).toEqual(["src/decoy.rs trim"]);
  });

  test("in Java, through imports, the package, fields and inherited methods", async () => {
    const { edges } = indexed({
      "src/shop/db/Store.java":
        "package shop.db; public class Store { public void get() {} public static void wipe() {} }",
      "src/shop/Base.java": "package shop; class Base { void log() {} }",
      "src/decoy/Store.java": "package decoy; public class Store { public void get() {} void log() {} }",
      "src/shop/App.java": `package shop;
        import shop.db.Store;
        import static shop.db.Store.wipe;
        class App extends Base { private Store store; void run() { store.get(); log(); wipe(); } }`,
    });
    expect(await edges("callees", "App.run")).toEqual([
      "src/shop/db/Store.java Store.get",
      "src/shop/Base.java Base.log",
      "src/shop/db/Store.java Store.wipe",
    ]);
  });

  test("in C and C++, through headers, linkage and methods defined apart", async () => {
    const { edges } = indexed({
      "text.h": "char *trim(char *text);\n",
      "text.c":
        '#include "text.h"\nstatic int skip(void) { return 0; }\nchar *trim(char *text) { skip(); return text; }\n',
      "decoy.c": "static int skip(void) { return 1; }\nstatic void trim(void) {}\n",
      "include/store.hpp": "namespace db { class Store { public: void get(); void lock(); }; }\n",
      "store.cpp": '#include "store.hpp"\nvoid db::Store::lock() {}\nvoid db::Store::get() { lock(); }\n',
      "main.cpp":
        '#include "store.hpp"\n#include "text.h"\nint main() { db::Store store; store.get(); trim(0); }\n',
    });
    expect(await edges("callees", "text.c:trim")).toEqual(["text.c skip"]);
    expect(await edges("callees", "main")).toEqual(["store.cpp Store.get", "text.c trim"]);
    expect(await edges("callees", "Store::get")).toEqual(["store.cpp Store.lock"]);
  });
});

test("an untyped receiver is a guess, and neither a parameter nor a library's function is an edge", async () => {
  const { edges } = indexed({
    "a.ts": "export function parse() {}\nexport class Queue { flush() {} }",
    "b.ts": `
      import { Queue } from "./a";
      export function loose(thing) { thing.flush(); }
      export function typed(queue: Queue) { queue.flush(); }
      export function shadowed(parse) { parse(); }`,
    "c.ts": `import { parse } from "yaml"; export function outside() { parse(); }`,
  });
  expect(await edges("callers", "flush")).toEqual(["b.ts typed", "b.ts loose?"]);
  expect(await edges("callers", "parse")).toEqual([]);
});

test("references take in types and callbacks, which are not calls", async () => {
  const { edges } = indexed({
    "a.ts": "export interface Row {}\nexport function tidy() {}",
    "b.ts": `import { type Row, tidy } from "./a";\nexport function all(rows: Row[]) { return rows.map(tidy); }`,
  });
  expect(await edges("references", "tidy")).toEqual(["b.ts all"]);
  expect(await edges("references", "Row")).toEqual(["b.ts all"]);
  expect(await edges("callers", "tidy")).toEqual([]);
});

test("a chain is a shortest one, and circles of calls, imports and bases end", async () => {
  const { chain, edges } = indexed({
    "a.py":
      "from b import *\ndef a(): b(); far()\ndef far(): farther()\ndef farther(): c()\ndef alone(): lost()\nclass A(B):\n    def m(self): self.gone()\n",
    "b.py": "from a import *\ndef b(): a(); c()\ndef c(): pass\nclass B(A): pass\n",
  });
  expect(await chain("a", "c")).toEqual(["a.py a", "b.py b", "b.py c"]);
  expect(await chain("a", "alone")).toEqual([]);
  expect([...(await edges("callees", "alone")), ...(await edges("callees", "A.m"))]).toEqual([]);
});

test("a misspelt symbol gets the closest name, and namesakes are listed", async () => {
  const { ask } = indexed({
    "a.py": "def checkpoint(): pass\n",
    "b.py": "def checkpoint(): pass\ndef check(): pass\n",
  });
  await expect(ask("edges", { direction: "callers", symbol: "checkpont" })).rejects.toThrow(
    "The closest is checkpoint.",
  );
  const { notices } = await ask("edges", { direction: "callers", symbol: "checkpoint" });
  expect(notices.join()).toContain("a.py:checkpoint, b.py:checkpoint");
});

test.each([
  ["a.py", "def before():\n    pass\n\ndef broken(:\n    call(\n\ndef after():\n    before()\n"],
  [
    "a.ts",
    "function before() {}\nfunction broken() {\n  if (x) {\n    call(\n}\nfunction after() {\n  before();\n}\n",
  ],
  ["a.go", "package a\nfunc before() {}\nfunc broken() {\n\tif x {\n}\nfunc after() {\n\tbefore()\n}\n"],
  ["a.rs", "fn before() {}\nfn broken( {\n    let x = ;\n}\nfn after() {\n    before();\n}\n"],
  ["a.c", "void before() {}\nvoid broken() {\n  if (x {\n}\nvoid after() {\n  before();\n}\n"],
])("a syntax error in %s costs only its own definition", async (file, text) => {
  const { edges, paths } = indexed({ [file]: text });
  expect(await edges("callers", "before")).toEqual([`${file} after`]);
  expect(await paths("broken")).toEqual([file]);
});

test("a broken method leaves its class and the other methods", async () => {
  const { symbols } = indexed({
    "A.java": "class A {\n  void before() {}\n  void broken() {\n    if (x) {\n  }\n  void after() {}\n}\n",
  });
  expect(await symbols("A.java")).toEqual(expect.arrayContaining(["A", "A.before", "A.after"]));
});

test("callers in the source come before those in tests", async () => {
  const calling = (name) => `from lib import work\ndef ${name}():\n    work()\n`;
  const { edges } = indexed({
    "lib.py": "def work(): pass\n",
    "a_test.py": calling("check"),
    "z.py": calling("main"),
  });
  expect(await edges("callers", "work")).toEqual(["z.py main", "a_test.py check"]);
});

test.for([
  ['[package]\nname = "my-lib"\n', ["app/src/main.rs main"]],
  ["[package]\nauthors = ['A']\nname = 'my-lib'\n", ["app/src/main.rs main"]],
  ["[package\n", []],
])("a crate is found by the name in its manifest: %j", async ([manifest, callers]) => {
  const { edges } = indexed({
    "lib/Cargo.toml": manifest,
    "lib/src/lib.rs": "pub fn start() {}\n",
    "app/src/main.rs": "use my_lib::start;\nfn main() { start(); }\n",
  });
  expect(await edges("callers", "start")).toEqual(callers);
});

describe("a method is called by whatever calls the one that it overrides", () => {
  test("in Python, with mixins and protocols, but not through super or a sibling", async () => {
    const { edges, chain } = indexed({
      "base.py": [
        "from abc import ABC",
        "class Job(ABC):",
        "    def run(self): self.step(); self.undeclared(); self.__own()",
        "    def step(self): pass",
        "    def __own(self): pass",
        "class Middle(Job[int]): pass",
      ].join("\n"),
      "jobs.py": [
        "from typing import Protocol",
        "from base import Job, Middle as Parent",
        "class Mail(Parent):",
        "    def step(self): send()",
        "    def undeclared(self): pass",
        "    def __own(self): pass",
        "class Sibling(Job):",
        "    def other(self): self.step()",
        "class Polite(Job):",
        "    def step(self): super().step(); Job.step(self)",
        "class Mixin:",
        "    def step(self): pass",
        "class Mixed(Mixin, Job): pass",
        "class Stranger:",
        "    def step(self): pass",
        "    def close(self): pass",
        "class Closer(Protocol):",
        "    def close(self): ...",
        "def end(thing: Closer): thing.close()",
        "def send(): pass",
      ].join("\n"),
    });
    for (const symbol of ["Mail.step", "Mail.undeclared", "Mixin.step", "Polite.step"])
      expect(await edges("callers", symbol), symbol).toEqual(["base.py Job.run"]);
    expect(await edges("callers", "Stranger.step")).toEqual([]);
    expect(await edges("callers", "Mail.__own")).toEqual([]);
    expect(await edges("callers", "Stranger.close")).toEqual(["jobs.py end?"]);
    expect(await edges("callees", "Job.run")).toContain("jobs.py Mail.step");
    expect(await chain("Job.run", "send")).toEqual(["base.py Job.run", "jobs.py Mail.step", "jobs.py send"]);
  });

  test.each([
    [
      "TypeScript",
      {
        "job.ts": `export interface Steps { step(): void }
          export default abstract class Job implements Steps { run() { this.step(); } abstract step(): void; }
          export function drive(job: Steps) { job.step(); }`,
        "mail.ts": `import Base from "./job"; class Mail extends Base<string> { step = () => {}; }`,
      },
      ["job.ts Job.run", "job.ts drive"],
    ],
    [
      "TypeScript, without `implements`",
      {
        "job.ts": `export interface Job { step: () => void }\nexport function drive(job: Job) { job.step(); }`,
        "mail.ts": `class Mail { step() {} }`,
      },
      ["job.ts drive?"],
    ],
    [
      "Java",
      {
        "Steps.java": "interface Steps { void step(); default void twice() { step(); } }",
        "Job.java": `abstract class Job implements Steps {
          void run() { step(); }
          class Inner { void go() { run(); } }
          static void drive(Job job) { job.step(); } }`,
        "Mail.java": "class Mail extends Job { public void step() {} }",
        "Other.java":
          "class Other extends Job { public void step() { super.step(); } void more() { step(); } }",
      },
      ["Job.java Job.run", "Job.java Job.drive", "Steps.java Steps.twice"],
    ],
    [
      "C++",
      {
        "job.hpp":
          "class job { public: virtual void step() = 0; void run(); void again() { this->step(); } };",
        "job.cpp": '#include "job.hpp"\nvoid job::run() { step(); }\nvoid drive(job *one) { one->step(); }',
        "mail.hpp": '#include "job.hpp"\nclass Mail : public job { void step() override; };',
        "mail.cpp": '#include "mail.hpp"\nvoid Mail::step() {}',
      },
      ["job.cpp job.run", "job.cpp drive", "job.hpp job.again"],
    ],
    [
      "Rust",
      {
        "src/lib.rs": `mod mail;
          pub trait Job { fn step(&self); fn run(&self) { self.step(); } }
          trait Long: Job { fn twice(&self) { self.step(); } }
          trait Other { fn step(&self); fn walk(&self) { self.step(); } }
          fn drive(job: Box<dyn Job>) { job.step(); }`,
        "src/mail.rs": "use crate::Job;\nstruct Mail;\nimpl Job for Mail { fn step(&self) {} }",
      },
      ["src/lib.rs Job.run", "src/lib.rs Long.twice", "src/lib.rs drive"],
    ],
    [
      "Go, where embedding overrides nothing",
      {
        "job.go": `package a
          type Job interface { step() }
          type Long interface { step(); rest() }
          type Base struct{}
          func (b Base) step() {}
          func (b Base) run() { b.step() }
          func drive(job Job) { job.step() }
          func wait(job Long) { job.step() }`,
        "mail.go": "package a\ntype Mail struct{ Base }\nfunc (m *Mail) step() {}\n",
      },
      ["job.go drive?"],
    ],
  ])("in %s", async (_language, files, callers) => {
    expect(await indexed(files).edges("callers", "Mail.step")).toEqual(callers);
  });

  test("in an anonymous Java class", async () => {
    const { edges } = indexed({
      "Job.java": "abstract class Job { abstract void step(); void run() { step(); } }",
      "App.java": "class App { Job make() { return new Job() { void step() {} }; } }",
    });
    expect(await edges("callers", "App.java:step")).toEqual(["Job.java Job.run"]);
  });
});

test("an empty answer says what the graph cannot see", async () => {
  const { ask } = indexed({
    "a.py": "class A:\n    def m(self): pass\nclass B(A):\n    def m(self): pass\ndef f(): pass\nprint(f)\n",
    "b.rb": "def ruby_only; end\n",
    "c.py": "print(1)\n",
  });
  const notices = async (topic, question) => (await ask(topic, question)).notices.join("\n");
  expect(await notices("edges", { direction: "callers", symbol: "f" })).toMatch(
    /a\.py:6[^]*Grep for the name/,
  );
  expect(await notices("edges", { direction: "callers", symbol: "A.m" })).toContain("of their own: B.m");
  expect(await notices("edges", { direction: "callees", symbol: "f" })).toContain("libraries");
  await expect(notices("edges", { direction: "callers", symbol: "ruby_only" })).rejects.toThrow(
    "graph covers",
  );
  expect(await notices("outline", { path: "b.rb" })).toContain("plain text");
  expect(await notices("outline", { path: "c.py" })).toContain("Read it instead");
});
