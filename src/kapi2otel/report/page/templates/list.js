// The list of requests.

const FILTERS = ["set", "only", "instance", "cause", "status", "user", "client", "operation", "verb", "resource", "webhook", "lease"];
const SEARCHED = ["audit", "trace", "operation", "path", "user", "client", "address", "webhook", "error", "instance", "status"];
const ONLY = { slow: "slow requests", logged: "requests with an audit event or an access line" };
const COLUMNS = [
  { field: "start", heading: "Time (UTC)", fit: "text", content: (request) => clock(request.start) },
  { field: "took", heading: "Took", fit: "number", content: (request) => length(request.took) },
  { field: "operation", heading: "Operation", fit: "wide", content: operationOf },
  { field: "status", heading: "Status", fit: "number", content: (request) => request.status || (request.error ? "failed" : "–") },
  { field: "cause", heading: "Cause", fit: "text", content: (request) => request.cause && element("span", { class: `cause ${request.cause}` }, request.cause) },
  { field: "user", heading: "User", fit: "name" },
  { field: "client", heading: "Client", fit: "name" },
  { field: "instance", heading: "Replica", fit: "instance" },
].filter(({ field }) => requests.some((request) => request[field] || (field === "status" && request.error)));
const PAGE = 200;
const MOST_PRINTED = 2000;

const linkTo = (request) => address({ view: "request", id: request.id });
const placeOf = (request) => [request.file, request.line, request.column].filter(Boolean).join(":");
const searchWords = (state) => (state.q ?? "").toLowerCase().split(/[\s"'`“”,]+/).filter(Boolean);

// Go puts the first cause of an error last.
const endOf = (error) => (error.length > 80 ? `… ${error.slice(-80).replace(/^\S* /, "")}` : error);

function operationOf(request) {
  const error = request.error && element("div", { class: "error" }, endOf(request.error));
  return element("div", {}, element("a", { href: linkTo(request) }, request.operation || "Request"), error);
}

function passes(request, field, value) {
  if (field === "set") return request.sets.includes(value);
  if (field === "only") return value === "slow" ? request.cause : request.isLogged;
  return field === "webhook" ? request.webhook.includes(value) : request[field] === value;
}

function matching(state) {
  const [from, to] = [timeOf(state.from) || 0, timeOf(state.to) || Infinity];
  const [fields, words] = [FILTERS.filter((field) => state[field]), searchWords(state)];
  const textOf = (request) => (request.text ??= [...SEARCHED.map((field) => request[field]), placeOf(request)].join(" ").toLowerCase());
  return requests.filter((request) =>
    (request.isListed || state.set) && request.start + request.took >= from && request.start <= to
    && fields.every((field) => passes(request, field, state[field]))
    && words.every((word) => textOf(request).includes(word)));
}

// Returns how many requests of the input pass these filters, if the page knows that.
function totalOf(state, found) {
  const fields = FILTERS.filter((field) => state[field]);
  if (!(timeOf(state.from) || timeOf(state.to) || searchWords(state).length)) {
    const isSame = ({ filters }) => Object.keys(filters).length === fields.length && fields.every((field) => filters[field] === state[field]);
    const total = fields.length ? data.links.find(isSame)?.total : data.total;
    if (total !== undefined) return total;
  }
  return holdsAll ? found.length : null;
}

function sentenceOn(found, total) {
  const own = found.filter((request) => !request.isOfTheApi).length;
  if (total === found.length) return `${counted(total, "request")}.${own ? ` The server's own work is ${number(own)} of them.` : ""}`;
  const sample = "The page has room for a sample: the incidents' requests first, then the slowest and those that failed.";
  if (total !== null) return `${number(found.length)} of ${counted(total, "request")}. ${sample}`;
  return `${number(found.length)} found among the ${number(requests.length)} that this page holds, of ${number(data.total)}. ${sample}`;
}

function chipText(field, value) {
  if (field === "only") return `only ${ONLY[value]}`;
  if (field !== "set") return `${field}: ${value}`;
  const summary = byId(value)?.querySelector("summary");
  return summary ? `of: ${(summary.querySelector("b") ?? summary).textContent}` : "of one stall";
}

function showControls(state) {
  showTimes(byId("requests"), state);
  if (document.activeElement !== byId("search")) byId("search").value = state.q ?? "";
  for (const select of all("#filters select")) select.value = state[select.dataset.filter] ?? "";
  const chips = [...FILTERS.filter((field) => state[field]), ...["from", "to"].filter((field) => timeOf(state[field])), ...(state.q ? ["q"] : [])];
  byId("chips").replaceChildren(...chips.map((field) => element(
    "a", { class: "chip", href: address({ ...state, [field]: "" }), title: "Remove this filter" },
    `${chipText(field === "q" ? "search" : field, state[field])} ×`)));
}

function showOffer(state, found, total) {
  const command = commandFor(state, found, total === found.length || searchWords(state).length > 0);
  const hasOwnWork = found.some((request) => !request.isOfTheApi);
  const lead = hasOwnWork ? "This lists those that are API requests, and not the server's own work: " : "In a terminal: ";
  byId("offer").replaceChildren(...(command ? [lead, copyable(command)] : []));
}

function showRequests(state, shown = history.state?.shown ?? PAGE) {
  const key = state.sort ?? "took";
  const direction = state.up ? 1 : -1;
  const found = matching(state).sort((a, b) => direction * (a[key] < b[key] ? -1 : a[key] > b[key] ? 1 : 0));
  const total = totalOf(state, found);
  showControls(state);
  showOffer(state, found, total);
  byId("found").textContent = sentenceOn(found, total);

  byId("request-headings").replaceChildren(...COLUMNS.map(({ field, heading, fit }) => {
    const sorted = field === key ? { "aria-sort": state.up ? "ascending" : "descending" } : {};
    const next = address({ ...state, sort: field, up: field === key && !state.up ? "1" : "" });
    return element("th", { scope: "col", class: fit, ...sorted }, element("a", { href: next, id: `sort-${field}` }, heading));
  }));
  const cellOf = (request, { field, heading, fit, content }) =>
    element("td", { class: fit, "data-label": heading }, content ? content(request) : request[field]);
  const rowOf = (request) => element("tr", {}, ...COLUMNS.map((column) => cellOf(request, column)));
  byId("request-rows").replaceChildren(...found.slice(0, shown).map(rowOf));
  byId("unshown").hidden = found.length <= shown;
  byId("unshown").firstChild.textContent = `These are the first ${number(shown)} of ${number(found.length)}.`;
}

function setUpList() {
  for (const select of all("#filters select")) {
    const field = select.dataset.filter;
    const values = [...new Set(requests.map((request) => request[field]).filter(Boolean))].sort();
    select.hidden = !values.length;
    select.append(new Option(`Any ${select.ariaLabel.toLowerCase()}`, ""));
    for (const value of values) select.append(new Option(value));
    select.addEventListener("change", () => go({ ...here(), [field]: select.value }));
  }
  // Typing replaces the address, so that Back does not go through each letter.
  byId("search").addEventListener("input", (event) => {
    history.replaceState(null, "", address({ ...here(), q: event.target.value }));
    showRequests(here());
  });
  byId("show-more").addEventListener("click", () => {
    history.replaceState({ ...history.state, shown: byId("request-rows").rows.length + 5 * PAGE }, "");
    showRequests(here());
  });
}
