import { each, field, nameOf, type Rules, signatureOf, typeOf, typesOf, valueOf } from "../collector.ts";
import { EVERYTHING } from "../facts.ts";

const TYPES = ["class", "interface", "enum", "record", "annotation_type"].map(
  (kind) => `${kind}_declaration`,
);

export const JAVA: Rules = {
  // The files of a package see each other's names.
  program: (_node, file) => file.import(EVERYTHING, "."),
  package_declaration: (node, file) => file.import(EVERYTHING, node.lastNamedChild?.text),
  import_declaration(node, file) {
    const [, module, name] = /([\w.]+)\.([\w*]+)\s*;/.exec(node.text) ?? [];
    file.import(name, module, name === EVERYTHING ? "" : name);
  },
  ...each(TYPES, (node, file) => {
    const clauses = node.namedChildren.filter(({ type }) => /^(superclass|\w+_interfaces)$/.test(type));
    const bases = clauses
      .flatMap((clause) => clause.namedChildren)
      .flatMap((part) => (part.type === "type_list" ? part.namedChildren : part));
    file.define(node, nameOf(node), "class", { bases: typesOf(bases), body: field(node, "body") });
  }),
  class_body(node, file) {
    const base = field(node.parent, "type");
    if (base) file.define(node, "(class)", "class", { bases: typesOf([base]) });
  },
  ...each(["method_declaration", "constructor_declaration"], (node, file) =>
    file.define(node, nameOf(node), "method", signatureOf(node, "type")),
  ),
  ...each(["field_declaration", "local_variable_declaration"], (node, file) => {
    const declared = typeOf(field(node, "type"));
    for (const one of node.childrenForFieldName("declarator"))
      file.declare(node, nameOf(one), declared === "var" ? valueOf(field(one, "value")) : declared);
  }),
  ...each(["formal_parameter", "enhanced_for_statement", "resource"], (node, file) =>
    file.bind(nameOf(node), typeOf(field(node, "type"))),
  ),
  lambda_expression(node, file) {
    file.open(node);
    for (const name of field(node, "parameters")?.text.match(/\w+(?=\s*([,)]|$))/g) ?? []) file.bind(name);
  },
  method_invocation(node, file) {
    const [receiver, name] = [field(node, "object"), field(node, "name")];
    file.call(node, name, receiver ? `${receiver.text}.${name?.text ?? ""}` : undefined);
  },
  object_creation_expression: (node, file) => file.call(node, field(node, "type")),
  ...each(["type_identifier", "method_reference"], (node, file) => file.mention(node)),
};
