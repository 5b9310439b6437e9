import { byId, el } from "./dom.js";

let fields = new Map(); // each control's name, to a function that gives its value or null
let shownControls;

async function call(route, body) {
  const key = byId("key").value.trim();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const reply = await fetch(route, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (reply.ok) return reply.json();
  if (reply.status === 401) {
    byId("key-field").hidden = false;
    throw new Error("Enter the server's API key.");
  }
  const { detail } = await reply.json().catch(() => ({}));
  throw new Error(detail ?? `The server answered ${reply.status} ${reply.statusText}.`);
}

function field(name, schema, index) {
  const label = (...inputs) => el("label", { className: "row", title: schema.description }, name, ...inputs);
  if (schema.enum) {
    const select = el("select", { name }, ...["free", ...schema.enum].map((value) => el("option", {}, `${value}`)));
    fields.set(name, () => schema.enum[select.selectedIndex - 1] ?? null);
    return label(select);
  }
  const [range, named] = schema.anyOf;
  const list = el("datalist", { id: `values-${index}` }, ...named.enum.map((value) => el("option", { value })));
  const input = el("input", { name, placeholder: `free (${range.minimum}–${range.maximum})` });
  input.setAttribute("list", list.id);
  fields.set(name, () => input.value.trim() || null);
  return label(input, list);
}

/** Asked before each order, because the endpoint may have rolled to another model. */
async function describe() {
  const model = await call("model");
  byId("model").textContent = model.version ? `${model.name}, version ${model.version}` : "";
  byId("terms").replaceChildren(...model.terms.map((terms) => el("p", {}, terms)));
  if (shownControls !== JSON.stringify(model.controls)) {
    shownControls = JSON.stringify(model.controls);
    fields = new Map();
    const rows = Object.entries(model.controls).map(([name, schema], index) => field(name, schema, index));
    byId("controls").replaceChildren(el("legend", {}, "Controls"), ...rows);
    byId("controls").hidden = !rows.length;
  }
  return model;
}

function marked({ text, tokens, copied }) {
  const parts = [];
  let done = 0;
  for (const token of tokens) {
    const start = text.toLowerCase().indexOf(token, done);
    if (start < 0) continue;
    const word = text.slice(start, start + token.length);
    parts.push(text.slice(done, start), copied.includes(token) ? el("mark", {}, word) : word);
    done = start + token.length;
  }
  return [...parts, text.slice(done)];
}

function shown(value) {
  return typeof value === "number" && !Number.isInteger(value) ? value.toFixed(2) : `${value ?? "not measured"}`;
}

function card(response, controls) {
  const { requested, realized, unmet, distances } = response;
  const farthest = Math.max(1e-9, ...Object.values(distances ?? {}).flat());
  const heat = (distance) => {
    const cell = el("td", { className: "heat", title: distance.toFixed(2) });
    cell.style.background = `rgb(37 99 235 / ${distance / farthest})`;
    return cell;
  };
  const rows = Object.keys(requested).map((name) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, name),
      el("td", { className: controls[name] === null ? "" : "fixed" }, shown(requested[name])),
      el("td", { className: unmet.includes(name) ? "unmet" : "" }, shown(realized[name]), unmet.includes(name) ? " ✗" : ""),
      ...(distances?.[name] ?? []).map(heat),
    ),
  );
  const titles = ["", "requested", "realised", ...(distances ? response.tokens : [])];
  const head = el("thead", {}, el("tr", {}, ...titles.map((title) => el("th", {}, title))));
  const table = el("div", { className: "scroll" }, el("table", { className: "goals" }, head, el("tbody", {}, ...rows)));
  return el("article", {}, el("h2", {}, ...marked(response)), rows.length ? table : "");
}

async function answer() {
  const model = await describe();
  const controls = Object.fromEntries([...fields].map(([name, value]) => [name, value()]));
  const order = { message: byId("message").value, controls, n: byId("count").valueAsNumber, explain: model.explains };
  const { message, responses } = await call("generate", order);
  const legend = ["Bold values are yours. ", el("mark", {}, "Marked"), " words are copied."];
  if (model.explains) legend.push(" The darker a cell, the farther the model's memory was from that goal.");
  if (model.explains && model.state_loss_weight === 0) legend.push(" At this model's lambda of 0, they need not fade.");
  byId("responses").replaceChildren(
    el("p", { id: "answered", className: "quiet" }, `To: ${message}`),
    ...responses.map((response) => card(response, controls)),
    el("p", { className: "quiet" }, ...legend),
  );
}

async function attempt(action) {
  byId("send").disabled = byId("error").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign(byId("error"), { textContent: error.message, hidden: false });
    byId("responses").replaceChildren();
  }
  byId("send").disabled = false;
}

byId("order").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(answer);
});
byId("message").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    byId("send").click();
  }
});
attempt(describe);
