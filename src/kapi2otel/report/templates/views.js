// The list of requests, and one request. Text from the log enters the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const isDrawn = ["rect", "text", "line", "title", "svg:a"].includes(tag);
  const made = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.replace("svg:", ""))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

// The address holds all that is needed to show a view again.
const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const address = (state) => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));
const iso = (time) => new Date(time).toISOString();
const clock = (time) => iso(time).slice(11, 23);

function length(ms) {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  return ms < 100e3 ? `${(ms / 1e3).toFixed(2)} s` : `${(ms / 60e3).toFixed(1)} min`;
}

const FIELDS = ["instance", "cause", "status", "user", "client", "operation", "verb", "resource", "webhook"];
const COLUMNS = [
  ["start", "Time (UTC)", "text", (request) => clock(request.start)],
  ["took", "Took", "number", (request) => length(request.took)],
  ["operation", "Operation", "wide", (request) => element("a", { href: address({ view: "request", id: request.id }) }, request.operation)],
  ["status", "Status", "number", (request) => request.status || (request.error ? "failed" : "–")],
  ["cause", "Cause", "text", (request) => request.cause && element("span", { class: `cause ${request.cause}` }, request.cause)],
  ["client", "Client", "wide", (request) => request.client],
  ["instance", "Replica", "text", (request) => request.instance],
];
const PAGE = 200;
let shown = PAGE;

function matches(request, state) {
  if (state.from && request.start + request.took < Date.parse(state.from)) return false;
  if (state.to && request.start > Date.parse(state.to)) return false;
  // The server's own work is listed with its requests to itself.
  const own = state.client?.startsWith("kube-apiserver/") ? ["kube-apiserver"] : [];
  const differs = (field) => ![request[field]].flat().some((value) => [state[field], ...own].includes(value));
  if (FIELDS.some((field) => state[field] && differs(field))) return false;
  const searched = ["id", "audit", "operation", "path", "user", "client", "error", "place"];
  const text = searched.map((field) => request[field] ?? "").join(" ").toLowerCase();
  return (state.q ?? "").toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function commandFor(state) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const conditions = FIELDS.filter((field) => state[field] && field !== "operation");
  return [
    `kapi2otel requests ${data.inputs}`,
    ...conditions.map((field) => `--where ${quoted(`${field}=${state[field]}`)}`),
    ...(state.from ? [`--since ${quoted(state.from)}`] : []),
    ...(state.to ? [`--until ${quoted(state.to)}`] : []),
  ].join(" ");
}

function showRequests(state) {
  const key = state.sort ?? "took";
  const direction = state.up ? 1 : -1;
  const value = (request) => (key === "status" ? Number(request.status ?? (request.error ? 500 : 0)) : request[key] ?? "");
  const found = data.requests.filter((request) => matches(request, state));
  found.sort((a, b) => direction * (value(a) < value(b) ? -1 : value(a) > value(b) ? 1 : 0));

  if (document.activeElement !== byId("search")) byId("search").value = state.q ?? "";
  for (const select of byId("filters").querySelectorAll("select")) select.value = state[select.dataset.filter] ?? "";
  const chips = [...FIELDS, "from", "to"].filter((field) => state[field]);
  byId("chips").replaceChildren(...chips.map((field) =>
    element("a", { class: "chip", href: address({ ...state, [field]: "" }), title: "Remove this filter" }, `${field}: ${state[field]} ×`)));

  const held = data.requests.length < data.listable
    ? `This page holds ${data.requests.length.toLocaleString("en")} of the ${data.listable.toLocaleString("en")} slow or failed requests: the slowest, and an even sample.`
    : "This page holds every slow request, and every one that got 429 or 5xx.";
  byId("found").replaceChildren(`${found.length.toLocaleString("en")} found. ${held} For all, fast ones too: `, element("code", {}, commandFor(state)));

  byId("request-headings").replaceChildren(...COLUMNS.map(([field, heading, fit]) => {
    const sorted = field === key ? { "aria-sort": state.up ? "ascending" : "descending" } : {};
    const next = address({ ...state, sort: field, up: field === key && !state.up ? "1" : "" });
    return element("th", { scope: "col", class: fit, ...sorted }, element("a", { href: next, id: `sort-${field}` }, heading));
  }));
  byId("request-rows").replaceChildren(...found.slice(0, shown).map((request) => {
    const row = element("tr", {}, ...COLUMNS.map(([, , fit, content]) => element("td", { class: fit }, content(request))));
    if (request.error) row.children[2].append(element("div", { class: "error" }, request.error));
    return row;
  }));
  byId("show-more").hidden = found.length <= shown;
}

function drawBar([depth, name, detail, time, cause, isPresumed, start, certainUntil, end, error]) {
  const part = (kind, from, to) => element("i", { class: kind, style: `left: ${from}%; width: ${to - from}%` });
  const label = element("span", { style: `padding-left: ${Math.min(depth, 8) * 12}px` }, name,
    detail && element("small", { class: "quiet" }, ` ${detail}`), error && element("div", { class: "error" }, error));
  const track = element("span", { class: "track" }, part("sure", start, certainUntil), end > certainUntil && part("bound", certainUntil, end));
  return element("div", { class: `span ${cause}` }, label, track,
    element("span", { class: "number" }, time), element("span", { class: "cause" }, cause + (isPresumed ? "?" : "")));
}

function copyable(text) {
  const code = element("code", {}, text);
  const button = element("button", { class: "hint" }, "Copy");
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(text).then(() => (button.textContent = "Copied"), () => {});
  });
  return element("span", {}, code, " ", button);
}

function showRequest(state) {
  const request = data.requests.find((each) => each.id === state.id);
  if (!request) return byId("request").replaceChildren(element("h1", {}, "This page does not hold that request."));
  const link = (field, value = request[field]) => value && element("a", { href: address({ view: "requests", [field]: value }) }, value);
  const facts = [
    ["Began", `${iso(request.start).replace("T", " ").replace("Z", "")} UTC`],
    ["Path", request.path], ["Status", link("status")],
    ["Error", request.error && element("span", { class: "error" }, request.error)],
    ["User", link("user")], ["Client", link("client")], ["From", request.address],
    ["Replica", link("instance")], ["Cause", link("cause")],
    ...request.webhook.map((name) => ["Webhook", link("webhook", name)]),
    ["Logged at", copyable(request.place)],
    ["Audit id", request.audit && copyable(request.audit)],
    ["Trace id", request.trace && copyable(request.trace)],
    ["Jaeger", request.trace && data.uiUrl && element("a", { href: `${data.uiUrl}/trace/${request.trace}`, rel: "noreferrer" }, "Open this trace")],
  ].filter(([, value]) => value);
  byId("request").replaceChildren(
    element("h1", {}, `${request.operation}, ${length(request.took)}`),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    ...request.bars.map(drawBar),
    element("p", { class: "quiet" }, request.bars.length
      ? "≤ and a pale bar: the log gives only an upper bound. ?: the cause is presumed. Brief spans are left out: "
      : "It was too fast for a trace. ", element("code", {}, `kapi2otel show ${data.inputs} --id ${request.id}`)));
}
