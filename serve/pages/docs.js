import { byId, el } from "./dom.js";

const api = await (await fetch("openapi.json")).json();
const resolved = (schema) => (schema?.$ref ? api.components.schemas[schema.$ref.split("/").pop()] : schema);
const json = (body) => body?.content?.["application/json"]?.schema;

function rows(schema, prefix = "") {
  return Object.entries(resolved(schema)?.properties ?? {}).flatMap(([name, field]) => {
    const kind = field.anyOf?.[0] ?? field;
    const facts = [kind.type, ...["minimum", "maximum", "maxLength"].filter((k) => k in kind).map((k) => `${k} ${kind[k]}`)];
    if ("default" in field) facts.push(`default ${JSON.stringify(field.default)}`);
    const cells = [el("code", {}, prefix + name), facts.filter(Boolean).join(", "), field.description ?? ""];
    return [el("tr", {}, ...cells.map((cell) => el("td", {}, cell))), ...rows(field.items, `${prefix}${name}[].`)];
  });
}

function table(title, body) {
  return body.length ? el("div", { className: "scroll" }, el("h3", {}, title), el("table", {}, ...body)) : "";
}

for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, route] of Object.entries(methods)) {
    const example = json(route.requestBody)?.examples?.[0];
    const data = example ? ` -d '${JSON.stringify(example).replaceAll("'", "\\u0027")}'` : "";
    const refusals = Object.entries(route.responses).filter(([status]) => status !== "200");
    byId("routes").append(
      el(
        "article",
        {},
        el("h2", {}, `${method.toUpperCase()} ${path}`),
        route.description,
        el("pre", {}, `curl ${location.origin}${path}${data}`),
        table("Request", rows(json(route.requestBody))),
        table("Response", rows(json(route.responses["200"]))),
        table("Refusals", refusals.map(([status, own]) => el("tr", {}, el("td", {}, status), el("td", {}, own.description)))),
      ),
    );
  }
}
